//! An unstable sort that leaves equal keys in the order in which GCC 10's `std::sort` does.
//! That order decides which of two enemies in starpilot is hit first.

pub fn sort_descending<T: Copy>(items: &mut [T], key: impl Fn(&T) -> i32 + Copy) {
    partition(items, 2 * items.len().max(1).ilog2(), key);
    items.sort_by_key(|item| std::cmp::Reverse(key(item)));
}

/// Quicksort, down to runs of 16 or until the budget of depth is spent.
fn partition<T: Copy>(items: &mut [T], budget: u32, key: impl Fn(&T) -> i32 + Copy) {
    if items.len() <= 16 {
        return;
    }
    if budget == 0 {
        return heap_sort(items, key);
    }
    let (middle, last) = (items.len() / 2, items.len() - 1);
    let (greater, lesser) =
        if key(&items[1]) > key(&items[middle]) { (1, middle) } else { (middle, 1) };
    let median = match key(&items[last]) {
        third if third < key(&items[lesser]) => lesser,
        third if third < key(&items[greater]) => last,
        _ => greater,
    };
    items.swap(0, median);
    let (pivot, mut left, mut right) = (key(&items[0]), 1, last);
    loop {
        while key(&items[left]) > pivot {
            left += 1;
        }
        while key(&items[right]) < pivot {
            right -= 1;
        }
        if left >= right {
            break;
        }
        items.swap(left, right);
        (left, right) = (left + 1, right - 1);
    }
    partition(&mut items[left..], budget - 1, key);
    partition(&mut items[..left], budget - 1, key);
}

fn heap_sort<T: Copy>(items: &mut [T], key: impl Fn(&T) -> i32 + Copy) {
    for top in (0..items.len() / 2).rev() {
        settle(items, top, key);
    }
    for end in (1..items.len()).rev() {
        items.swap(0, end);
        settle(&mut items[..end], 0, key);
    }
}

/// Takes the item at `top` all the way down the heap, and then up again to where it belongs.
fn settle<T: Copy>(heap: &mut [T], top: usize, key: impl Fn(&T) -> i32) {
    let (item, mut hole) = (heap[top], top);
    while 2 * hole + 1 < heap.len() {
        let left = 2 * hole + 1;
        let takes_right = heap.get(left + 1).is_some_and(|right| key(right) <= key(&heap[left]));
        let child = left + usize::from(takes_right);
        (heap[hole], hole) = (heap[child], child);
    }
    while hole > top && key(&heap[(hole - 1) / 2]) > key(&item) {
        (heap[hole], hole) = (heap[(hole - 1) / 2], (hole - 1) / 2);
    }
    heap[hole] = item;
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn heap_sort_sorts(mut items in proptest::collection::vec(0i32..20, 0..60)) {
        let mut expected: Vec<i32> = items.clone();
        expected.sort_by(|a, b| b.cmp(a));
        heap_sort(&mut items, |&item| item);
        assert_eq!(items, expected);
    }
}
