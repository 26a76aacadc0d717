//! Numbers that a double holds, so that a backend with exact decimals reads what the rule read.

/// From here on, a double no longer holds every whole number.
pub const EXACT_WHOLE_NUMBERS: u64 = 1 << 53;

/// `None` unless `text` is a JSON number that is written the same once it has been through a double: `19.99` and `1e2`
/// are, `100.00000000000000001` and `1e400` are not.
pub fn exact(text: &str) -> Option<f64> {
    let written = Decimal::parse(text)?;
    let number: f64 = text.parse().ok().filter(|number: &f64| number.is_finite())?;
    // The shortest form of a large double ends in zeros that it does not hold.
    let is_large = number.abs() >= EXACT_WHOLE_NUMBERS as f64;
    let back = if is_large { format!("{number:.0}") } else { format!("{number:e}") };
    (Decimal::parse(&back)? == written).then_some(number)
}

/// The significant digits, and the power of ten of the last.
#[derive(PartialEq)]
struct Decimal(String, i64);

impl Decimal {
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
        let are_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        // To some parsers, `010` is octal.
        if !are_digits(whole) || !are_digits(fraction) || (whole.starts_with('0') && whole != "0") {
            return None;
        }
        let (exponent, all) = (i64::from(exponent.parse::<i32>().ok()?), [whole, fraction].concat());
        let kept = all.trim_end_matches('0');
        let power = if kept.is_empty() { 0 } else { exponent + whole.len() as i64 - kept.len() as i64 };
        Some(Self(kept.trim_start_matches('0').to_owned(), power))
    }
}
