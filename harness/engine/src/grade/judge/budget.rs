//! Cutting evidence down to what a judge can be shown.

/// A text is never cut to less than this.
pub(super) const LEAST_BYTES: usize = 200;

/// The largest length to which every size can be capped so that they add up to at most `budget`. So
/// short texts stay whole, and the long ones share what is left.
pub(super) fn fair_share(sizes: impl IntoIterator<Item = usize>, budget: usize) -> usize {
    let mut sizes: Vec<usize> = sizes.into_iter().collect();
    sizes.sort_unstable();
    let mut left = budget;
    for (index, size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - index);
        if *size > share {
            return share;
        }
        left -= size;
    }
    usize::MAX
}

/// Keeps the start and the end of a text that is longer than `most`. Returns whether it was cut.
pub(super) fn cut(text: &mut String, most: usize) -> bool {
    let most = most.max(LEAST_BYTES);
    if text.len() <= most {
        return false;
    }
    let middle = text.floor_char_boundary(most / 2)..text.ceil_char_boundary(text.len() - most / 2);
    let note = format!("\n[{} bytes left out]\n", middle.len());
    text.replace_range(middle, &note);
    true
}

/// Keeps the first and the last items of a list that is longer than `most`.
pub(super) fn cut_list<T>(items: &mut Vec<T>, most: usize) {
    if items.len() > most {
        items.drain(most / 2..most / 2 + items.len() - most);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(testbay_base::testkit::seeded(300))]

        #[test]
        fn shares_fit_and_waste_nothing(sizes in prop::collection::vec(0..1000_usize, 0..8), budget in 0..4000_usize) {
            let share = fair_share(sizes.clone(), budget);
            let used: usize = sizes.iter().map(|size| share.min(*size)).sum();
            prop_assert!(used <= budget);
            prop_assert!(used == sizes.iter().sum::<usize>() || budget - used < sizes.len());
        }
    }
}
