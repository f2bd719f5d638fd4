"""The contract, through `xla()` and through the stand-ins of EnvPool and Procgen."""

import functools
import inspect

import pytest
from comparison import assert_same
from contract import test_concurrency, test_data, test_input, test_model, test_snapshots
from contract.playing import actions_for, play
from contract.routes import COMPILED, ENVPOOL, PROCGEN_ENV
from contract.subjects import MODES, on
from platform_kit import needs_fork

EVERYWHERE = [
    test_data.test_kept_results_outlive_later_steps_and_the_pool,
    test_data.test_a_view_keeps_its_memory,
    test_concurrency.test_pools_on_different_threads_do_not_meet,
]
OF_COMPILED_CALLS = [
    test_data.test_a_trajectory_depends_on_its_seed_and_actions_alone,
    test_data.test_final_obs_is_the_last_observation,
    test_data.test_statistics_cover_one_episode_and_are_in_final_info_too,
    test_data.test_a_masked_reset_leaves_the_other_envs_mid_episode,
    test_data.test_a_reset_after_an_end_is_followed_by_a_real_step,
    test_input.test_a_seed_gives_the_same_episodes_twice,
    test_input.test_none_in_a_list_of_seeds_continues_that_envs_generator,
    test_input.test_a_finished_env_refuses_to_step_with_autoreset_disabled,
    test_snapshots.test_a_copy_is_independent_and_samples_the_same_actions,
    test_snapshots.test_one_snapshot_goes_into_many_envs_of_another_pool,
]
OF_STAND_INS = [
    test_data.test_writing_into_results_or_actions_harms_no_later_step,
    test_concurrency.test_a_forked_child_is_refused_and_the_parent_is_unharmed,
    test_concurrency.test_ctrl_c_stops_a_loop_and_a_reset_revives_it,
]


def pairs(subjects, checks, quick):
    """Every check on every subject. Only the `quick` subjects run outside the sweep."""
    return [
        pytest.param(
            subject,
            check,
            id=f"{subject}-{check.__name__.removeprefix('test_')}",
            marks=[
                *([] if subject in quick else [pytest.mark.sweep]),
                *([needs_fork] if "forked" in check.__name__ else []),
            ],
        )
        for subject in subjects
        for check in checks
    ]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("subject", "check"),
    [
        *pairs(COMPILED, EVERYWHERE + OF_COMPILED_CALLS, quick=[]),
        *pairs([*ENVPOOL, PROCGEN_ENV], EVERYWHERE + OF_STAND_INS, [ENVPOOL[0], PROCGEN_ENV]),
    ],
)
def test_a_route_keeps_the_contract(subject, make, check):
    wanted = inspect.signature(check).parameters
    for mode in MODES if subject in COMPILED and "mode" in wanted else MODES[:1]:
        given = {"subject": subject, "make": make, "mode": mode}
        check(**{name: given[name] for name in wanted})


@on(*ENVPOOL, PROCGEN_ENV)
def test_a_stand_in_takes_actions_in_any_form_and_moves_no_env_on_a_bad_one(make):
    envs, twin = make(), make()
    forms = [form for name, form in test_input.FORMS.items() if name not in ("torch", "jax")]
    for form, actions in zip(forms, actions_for(envs, len(forms)), strict=True):
        for bad in (actions[:2], actions[None], actions + float("nan"), None):
            with pytest.raises((TypeError, ValueError)):
                envs.step(bad)
        assert_same(play(envs, [form(actions)]), play(twin, [actions]))


sweep = functools.partial(pytest.param, marks=pytest.mark.sweep)


@pytest.mark.parametrize(
    ("subject", "mode", "batch_size"),
    [
        (COMPILED[0], "SameStep", 2),
        (COMPILED[1], "Disabled", 4),
        *(sweep(subject, mode, 3) for subject in COMPILED for mode in MODES),
        # Python delivers parts of a full batch, and gives MuJoCo's infos in narrower dtypes.
        *(sweep(subject, mode, 4) for subject in COMPILED[:-1] for mode in MODES),
    ],
    ids=str,
)
def test_compiled_calls_follow_the_model(subject, make, mode, batch_size):
    test_model.run(subject, make, mode, batch_size, seed=batch_size, calls=100, pickles=1)
