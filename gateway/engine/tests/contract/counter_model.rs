//! `increase` as `docs/queries.md` words it, on a whole series of numbers in hundredths.

/// For each number, what it adds to `increase` and to `resets`.
pub fn steps(numbers: &[i128]) -> Vec<(i128, u64)> {
    let falls_far = |from: i128, to: i128| from > 0 && to <= from - (from + 9) / 10;
    let mut is_dropped = vec![false; numbers.len()];
    for fall in (1..numbers.len()).filter(|&at| falls_far(numbers[at - 1], numbers[at])) {
        let level = numbers[fall - 1];
        let longest = match level {
            1000.. => 100,
            _ if level % 100 == 0 => 0,
            _ => 5,
        };
        let is_low = |number: &&i128| **number <= numbers[fall] || **number * 10 <= level;
        let length = numbers[fall..].iter().take(longest + 1).take_while(is_low).count();
        let is_back = |&next: &i128| {
            !falls_far(level, next) && 2 * next > level + numbers[fall] && next < 2 * level
        };
        if length <= longest && numbers.get(fall + length).is_some_and(is_back) {
            is_dropped[fall..fall + length].fill(true);
        }
    }
    let mut level = None;
    let step = |(&number, is_dropped)| {
        if is_dropped {
            return (0, 0);
        }
        match level.replace(number) {
            None => (0, 0),
            Some(level) if falls_far(level, number) => (number, 1),
            Some(level) => (number - level, 0),
        }
    };
    numbers.iter().zip(is_dropped).map(step).collect()
}

/// As the gateway prints it.
pub fn hundredths(number: i128) -> String {
    let (sign, digits) = (if number < 0 { "-" } else { "" }, number.abs());
    let text = format!("{sign}{}.{:02}", digits / 100, digits % 100);
    text.trim_end_matches('0').trim_end_matches('.').into()
}
