//! An amount of memory, as people write it.

use std::fmt;
use std::str::FromStr;

const UNITS: [(&str, u32); 4] = [("T", 40), ("G", 30), ("M", 20), ("K", 10)];

/// A number of bytes, such as `512M` or `1.5GiB`. Every unit is a power of 1,024.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemorySize(u64);

impl MemorySize {
    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl FromStr for MemorySize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_ascii_uppercase();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let is_unit = |(name, _): &(&str, u32)| {
            unit.strip_prefix(name).is_some_and(|rest| ["", "B", "I", "IB"].contains(&rest))
        };
        let (Ok(number), Some((_, shift))) =
            (number.trim().parse::<f64>(), UNITS.into_iter().find(is_unit))
        else {
            return Err("write a size with its unit, such as `512M` or `4G`");
        };
        // Whole KiB, so that it is written back exactly.
        let kib = (number * (1_u64 << (shift - 10)) as f64) as u64;
        match (1 << 10..=1 << 40).contains(&kib) {
            true => Ok(Self(kib << 10)),
            false => Err("a size of memory is from 1M to 1024T"),
        }
    }
}

impl fmt::Display for MemorySize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = UNITS.into_iter().find(|(_, shift)| self.0.trailing_zeros() >= *shift);
        let (unit, shift) = whole.unwrap_or(("K", 10));
        write!(f, "{}{unit}", self.0 >> shift)
    }
}

crate::serde_as_text!(MemorySize);
