"""The platform whose data paceline gives everywhere."""

import platform
import sys

#: Builds of ale-py, OpenCV, EnvPool and Procgen for other platforms may draw and round differently.
HAS_REFERENCE_BUILDS = sys.platform == "linux" and platform.machine() == "x86_64"
