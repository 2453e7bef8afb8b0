//! Change windows: the weekly periods in which disruptive work may start.

use jiff::{Timestamp, ToSpan, civil, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const CLOCK_TIME: &str = "^([01][0-9]|2[0-3]):[0-5][0-9]$";

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangeWindow {
    /// The days on which the window opens; every day if left out.
    #[schemars(length(min = 1, max = 7))]
    pub days: Option<Vec<Day>>,
    /// When it opens, such as "22:00".
    #[schemars(regex(pattern = CLOCK_TIME))]
    pub start: String,
    /// When it closes. A time that is not after start is on the next day.
    #[schemars(regex(pattern = CLOCK_TIME))]
    pub end: String,
    /// An IANA time zone, such as Europe/Berlin; UTC if left out.
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Day {
    Monday,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
    Sunday,
}

impl ChangeWindow {
    /// The first instant from `now` on at which this window is open.
    pub fn next_open(&self, now: Timestamp) -> Result<Timestamp, String> {
        let name = self.time_zone.as_deref().unwrap_or("UTC");
        let zone = TimeZone::get(name)
            .map_err(|_| format!("timeZone: {name:?} is not an IANA time zone; use a name such as Europe/Berlin"))?;
        let clock = |field, text: &str| {
            civil::Time::strptime("%H:%M", text)
                .map_err(|_| format!("{field}: {text:?} is not a time such as \"22:00\""))
        };
        let (start, end) = (clock("start", &self.start)?, clock("end", &self.end)?);
        let opens_on = |date: &civil::Date| {
            let weekday = date.weekday().to_monday_zero_offset();
            self.days.as_ref().is_none_or(|days| days.iter().any(|day| *day as i8 == weekday))
        };
        let period = |date: civil::Date| {
            let last = if end > start { date } else { date.tomorrow().ok()? };
            Some((zone.to_timestamp(date.to_datetime(start)).ok()?, zone.to_timestamp(last.to_datetime(end)).ok()?))
        };
        let yesterday = zone.to_datetime(now).date().saturating_sub(1.day());
        let mut periods = yesterday.series(1.day()).take(16).filter(opens_on).filter_map(period);
        // The start of summer time can leave a short window empty.
        let next = periods.find(|(opens, closes)| now.max(*opens) < *closes);
        next.map(|(opens, _)| opens.max(now)).ok_or_else(|| "days: name at least one day, or leave days out".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next_open(days: &[Day], start: &str, end: &str, zone: &str, now: &str) -> Result<String, String> {
        let window = ChangeWindow {
            days: Some(days.into()),
            start: start.into(),
            end: end.into(),
            time_zone: Some(zone.into()),
        };
        window.next_open(now.parse().unwrap()).map(|at| at.to_string())
    }

    #[test]
    fn a_window_runs_past_midnight_in_its_own_zone() {
        let at = |now| next_open(&[Day::Saturday], "22:00", "04:00", "Europe/Berlin", now).unwrap();
        assert_eq!(at("2027-01-02T12:00:00Z"), "2027-01-02T21:00:00Z");
        assert_eq!(at("2027-01-03T02:59:00Z"), "2027-01-03T02:59:00Z");
        assert_eq!(at("2027-01-03T03:00:00Z"), "2027-01-09T21:00:00Z");
        assert_eq!(at("2027-07-01T00:00:00Z"), "2027-07-03T20:00:00Z");
    }

    #[test]
    fn a_window_that_summer_time_skips_opens_a_week_later() {
        let at = next_open(&[Day::Sunday], "02:00", "03:00", "Europe/Berlin", "2027-03-27T00:00:00Z");
        assert_eq!(at.unwrap(), "2027-04-04T00:00:00Z");
    }

    #[test]
    fn a_bad_zone_is_named() {
        let error = next_open(&[Day::Sunday], "02:00", "03:00", "Berlin", "2027-03-27T00:00:00Z").unwrap_err();
        assert!(error.starts_with("timeZone: \"Berlin\""), "{error}");
    }
}
