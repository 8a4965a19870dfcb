//! Dates and review intervals as people write them. What could be read two ways is not read.

use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

use ambitgate_core::text::quote;
use ambitgate_core::{Period, Time};
use derive_more::Display;
use jiff::civil::Date;
use regex::Regex;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization as _;

/// How `03/04/2027` is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "day-first" => Ok(Self::DayFirst),
            "month-first" => Ok(Self::MonthFirst),
            _ => Err("expected day-first or month-first"),
        }
    }
}

/// A calendar day, or an instant if a time and a zone were given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, serde_with::SerializeDisplay)]
pub enum When {
    Day(Date),
    Instant(Time),
}

impl When {
    /// The instant from which periods count. A day starts at midnight UTC.
    pub fn start(self) -> Time {
        match self {
            Self::Day(day) => Time::from_utc(day.into()),
            Self::Instant(time) => time,
        }
    }

    /// Whether this has not come yet, in any time zone.
    pub fn is_future(self, now: Time) -> bool {
        const EARLIEST_ZONE: Duration = Duration::from_secs(14 * 3600);
        match self {
            Self::Day(_) => self.start() > now.saturating_add(EARLIEST_ZONE),
            Self::Instant(time) => time > now,
        }
    }
}

/// Accepts only what has one reading.
impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let when = Written::parse(text).and_then(|written| written.settle(None).ok());
        when.ok_or_else(|| format!("{} is not a date such as 2027-03-01", quote(text)))
    }
}

/// A date whose order of day and month may still be open.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Written {
    Plain(When),
    /// Two numbers and a year. At least one of the readings exists.
    YearLast {
        day_first: Option<Date>,
        month_first: Option<Date>,
        dotted: bool,
    },
}

/// Why a [`Written`] date has no reading.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ambiguity {
    Either(Date, Date),
    Contradicts(DateOrder),
}

impl Written {
    pub fn parse(text: &str) -> Option<Self> {
        static TIME_OF_DAY: LazyLock<Regex> = LazyLock::new(|| {
            let clock = r"(t|,? +(at +)?)[0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?";
            let zone = r"( *[ap]m)?( *(z|utc|gmt))?( *[+-][0-9]{2}(:?[0-9]{2})?)?$";
            Regex::new(&[clock, zone].concat()).expect("a valid pattern")
        });
        let text = text.trim();
        // Org writes `<2026-12-01 Tue>`, or the same in square brackets.
        let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        let text = inside('<', '>').or_else(|| inside('[', ']')).unwrap_or(text);
        if let Ok(time) = text.parse::<Time>() {
            let day = When::Day(time.to_utc().date());
            return Some(Self::Plain(if day.start() == time { day } else { When::Instant(time) }));
        }
        let text = plain(text);
        let clock = text.contains(':').then(|| TIME_OF_DAY.find(&text)).flatten();
        Self::day(&text[..clock.map_or(text.len(), |clock| clock.start())])
    }

    fn day(text: &str) -> Option<Self> {
        let words = text.split([' ', ',', '-', '/', '.']);
        let mut words =
            words.filter(|word| !matches!(*word, "" | "of") && position(&WEEKDAYS, word).is_none());
        let (first, second, third) = match [(); 4].map(|()| words.next()) {
            [Some(all), None, ..] if all.len() == 8 && all.bytes().all(|b| b.is_ascii_digit()) => {
                // Outside these centuries it is more likely DDMMYYYY.
                matches!(&all[..2], "19" | "20").then_some((&all[..4], &all[4..6], &all[6..]))?
            }
            [Some(first), Some(second), Some(third), None] => (first, second, third),
            _ => return None,
        };
        let settled = |date: Option<Date>| date.map(|day| Self::Plain(When::Day(day)));
        if let Some(month) = position(&MONTHS, first) {
            return settled(date(third, month, second));
        }
        let named = position(&MONTHS, second);
        if first.len() == 4 && number(first).is_some() {
            return settled(date(first, named.or_else(|| number(second))?, third));
        }
        if let Some(month) = named {
            return settled(date(third, month, first));
        }
        // 27-03-01 is as likely to start with its year as to end with it.
        if third.len() == 2 && text.contains('-') {
            return None;
        }
        let day_first = date(third, number(second)?, first);
        let month_first = date(third, number(first)?, second);
        day_first.or(month_first)?;
        Some(Self::YearLast { day_first, month_first, dotted: text.contains('.') })
    }

    /// The order that this date proves, as `27/10/2026` does.
    pub fn proves(self) -> Option<DateOrder> {
        match self {
            Self::YearLast { month_first: None, .. } => Some(DateOrder::DayFirst),
            Self::YearLast { day_first: None, .. } => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    pub fn settle(self, order: Option<DateOrder>) -> Result<When, Ambiguity> {
        let (day_first, month_first, dotted) = match self {
            Self::Plain(when) => return Ok(when),
            Self::YearLast { day_first, month_first, dotted } => (day_first, month_first, dotted),
        };
        // Every locale that writes dots before the year puts the day first.
        let order = order.or(self.proves()).or(dotted.then_some(DateOrder::DayFirst));
        match (order, day_first, month_first) {
            (None, Some(one), Some(other)) if one != other => Err(Ambiguity::Either(one, other)),
            (None | Some(DateOrder::DayFirst), Some(day), _)
            | (Some(DateOrder::MonthFirst), _, Some(day)) => Ok(When::Day(day)),
            _ => Err(Ambiguity::Contradicts(order.unwrap_or(DateOrder::DayFirst))),
        }
    }
}

/// In lower case, with ordinary spaces and digits.
fn plain(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase().nfkc().collect() }
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The place, from 1, of the name that `word` spells or abbreviates.
fn position(names: &[&str], word: &str) -> Option<i16> {
    let at = names.iter().position(|name| word.len() >= 3 && name.starts_with(word))?;
    Some(at as i16 + 1)
}

fn number(word: &str) -> Option<i16> {
    word.bytes().all(|b| b.is_ascii_digit()).then(|| word.parse().ok())?
}

fn date(year: &str, month: i16, day: &str) -> Option<Date> {
    let year = match (year.len(), number(year)?) {
        (4, year @ 1000..) => year,
        // As POSIX `strptime` has it.
        (2, year @ ..69) => 2000 + year,
        (2, year) => 1900 + year,
        _ => return None,
    };
    let day = ["st", "nd", "rd", "th"].iter().find_map(|end| day.strip_suffix(end)).unwrap_or(day);
    Date::new(year, month.try_into().ok()?, number(day)?.try_into().ok()?).ok()
}

/// Reads a review interval: `180d`, `6 months`, `180-days`, `quarterly`.
pub fn parse_period(text: &str) -> Result<Period, String> {
    let lower = plain(text.trim());
    let spelled = match lower.trim_start_matches("every ") {
        "daily" | "day" => "1 day".into(),
        "weekly" | "week" => "1 week".into(),
        "monthly" | "month" => "1 month".into(),
        "quarterly" | "quarter" => "3 months".into(),
        "annual" | "annually" | "yearly" | "year" => "1 year".into(),
        other => other.replace('-', " "),
    };
    if let Some(count) = spelled.strip_suffix('m').and_then(|count| number(count.trim())) {
        return Err(format!("{} could be `{count} months` or `{count} minutes`", quote(text)));
    }
    let period = spelled.parse().ok().filter(|_| !lower.starts_with('-') && !lower.contains(':'));
    period
        .ok_or_else(|| format!("{} is not a length of time such as 180d or 6 months", quote(text)))
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    fn read(text: &str, order: Option<DateOrder>) -> Option<Result<When, Ambiguity>> {
        Written::parse(text).map(|written| written.settle(order))
    }

    #[test]
    fn every_common_spelling_names_the_same_day() {
        let spellings = "2026-10-27|2026/10/27|2026.10.27|20261027|10/27/2026|27/10/2026|10/27/26|\
            ２０２６/１０/２７|27.10.2026|27. 10. 2026|27-10-2026|27 Oct 2026|27-Oct-26|Oct. 27, 2026|2026-Oct-27|\
            27th of October 2026|Tuesday, October 27, 2026|2026-10-27 14:30|2026-10-27T14:30:00|\
            <2026-10-27 Tue>|[2026-10-27 Tue 14:30]|\
            10/27/2026 2:30\u{202f}PM|2026-10-27T00:00:00Z|2026-10-27 09:00:00 +0100| 2026-10-27 ";
        for text in spellings.split('|') {
            assert_eq!(read(text, None), Some(Ok(When::Day(date(2026, 10, 27)))), "{text}");
        }
    }

    #[test]
    fn nothing_else_becomes_a_date() {
        let others = "|soon|2026|2026-10|Oct 2026|10/27|2026-02-30|13/13/2026|26-10-27|01022026|\
            2026-10-27 or so|Q3 2026|1/2/3|+1/2/2026|2026-10-27/2026-11-27|éééé|0026-10-27|46322";
        for text in others.split('|') {
            assert_eq!(read(text, None), None, "{text}");
        }
    }

    #[test]
    fn two_readings_need_an_order() {
        let (april, march) = (date(2026, 4, 3), date(2026, 3, 4));
        assert_eq!(read("03/04/2026", None), Some(Err(Ambiguity::Either(april, march))));
        assert_eq!(read("3/4/2026", Some(DateOrder::MonthFirst)), Some(Ok(When::Day(march))));
        assert_eq!(read("03.04.2026", None), Some(Ok(When::Day(april))));
        assert_eq!(read("04/04/2026", None), Some(Ok(When::Day(date(2026, 4, 4)))));
        let order = DateOrder::DayFirst;
        assert_eq!(read("10/27/2026", Some(order)), Some(Err(Ambiguity::Contradicts(order))));
    }

    #[test]
    fn no_day_of_four_years_is_ever_misread() {
        let days = date(2024, 1, 1).series(jiff::Span::new().days(1)).take(1461);
        for (day, pattern) in days.flat_map(|day| ["%d/%m/%Y", "%-m/%-d/%y"].map(|p| (day, p))) {
            match read(&day.strftime(pattern).to_string(), None).unwrap() {
                Ok(when) => assert_eq!(when, When::Day(day)),
                Err(_) => assert!(day.day() <= 12 && day.day() != day.month(), "{day}"),
            }
        }
    }

    #[test]
    fn today_anywhere_is_not_the_future() {
        let now = "2027-03-01T10:00:00Z".parse().unwrap();
        assert!(!When::Day(date(2027, 3, 2)).is_future(now));
        assert!(When::Day(date(2027, 3, 3)).is_future(now));
        assert!("2027-03-01T10:00:01Z".parse::<When>().unwrap().is_future(now));
    }

    #[test]
    fn intervals_are_read_unless_the_unit_is_in_doubt() {
        assert_eq!(parse_period("180-days"), parse_period("180d"));
        assert_eq!(parse_period("Quarterly"), parse_period("every 3 Months"));
        assert!(parse_period("180d").is_ok() && parse_period("Quarterly").is_ok());
        for text in ["6m", "6 M", "6", "-3 days", "0d", "never", "3-6 months", "06:00:00"] {
            assert!(parse_period(text).is_err(), "{text}");
        }
    }
}
