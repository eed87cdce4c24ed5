//! Dates and times as logs and spreadsheets write them.

use chrono::{DateTime, FixedOffset, NaiveDateTime};

use crate::units::Seconds;

/// The Unix time of ISO 8601, or of another form in which day and month are plain. A time with no
/// offset from UTC is taken as UTC.
pub fn parse_date_time(text: &str) -> Option<Seconds> {
    const FORMS: [&str; 7] = [
        "%F %T%.f",
        "%FT%T%.f",
        "%Y/%m/%d %T%.f",
        "%d.%m.%Y %T%.f",
        "%d %b %Y %T%.f",
        "%F %R",
        "%FT%R",
    ];
    // Python's logging puts a comma before the milliseconds.
    let text = text.replacen(',', ".", 1);
    let local = FORMS
        .iter()
        .find_map(|form| NaiveDateTime::parse_from_str(&text, form).ok());
    let utc = local.or_else(|| Some(text.parse::<DateTime<FixedOffset>>().ok()?.naive_utc()))?;
    let since_epoch = utc - DateTime::UNIX_EPOCH.naive_utc();
    Some(Seconds(since_epoch.as_seconds_f64()))
}
