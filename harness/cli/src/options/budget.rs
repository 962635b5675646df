//! The value of `--budget`.

/// Dollars, or infinity for `none`.
pub(crate) fn parse(text: &str) -> Result<f64, &'static str> {
    if text.trim().eq_ignore_ascii_case("none") {
        return Ok(f64::INFINITY);
    }
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or("write an amount above 0, such as 2.50, or `none`")
}
