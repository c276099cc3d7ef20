//! Numbers as programs and spreadsheets write them. Whole ones are read exactly, without a float.

/// Every whole number up to this is a float64. Larger ones were rounded before they were written.
const EXACT_IN_FLOAT: u64 = 1 << 53;

/// Why a field is not the number that was wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    NotANumber,
    Fraction,
    TooLarge,
    Rounded,
    /// Such as 1,000, which is one in some countries and a thousand in others.
    MaybeGrouped,
}

impl Flaw {
    /// What follows the value in a message.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::NotANumber | Self::Fraction => "expected a whole number",
            Self::TooLarge => "expected a number below 2^63",
            Self::Rounded => "its last digits were rounded away, so save the file with all of them",
            Self::MaybeGrouped => {
                "that may be a decimal mark or a thousands separator, so save the file without it"
            }
        }
    }
}

/// The parts of `-12.50e+3`, which may have a comma for its point.
#[derive(Clone, Copy, Debug)]
pub struct Decimal<'a> {
    is_negative: bool,
    integer: &'a [u8],
    fraction: Option<&'a [u8]>,
    exponent: Option<i16>,
}

impl<'a> Decimal<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-").or_else(|| text.strip_prefix(b"+")).unwrap_or(text);
        let (integer, rest) = split_digits(unsigned);
        let (fraction, rest) = match rest {
            [b'.' | b',', rest @ ..] => (Some(split_digits(rest).0), split_digits(rest).1),
            _ => (None, rest),
        };
        let exponent = match rest {
            [] => None,
            [b'e' | b'E', digits @ ..] => Some(str::from_utf8(digits).ok()?.parse().ok()?),
            _ => return None,
        };
        let has_digits = !integer.is_empty() || fraction.is_some_and(|digits| !digits.is_empty());
        has_digits.then(|| Self { is_negative: text[0] == b'-', integer, fraction, exponent })
    }

    pub fn is_float(self) -> bool {
        self.fraction.is_some() || self.exponent.is_some()
    }

    /// Whether it has a sign or leading zeros, which its value would not show.
    pub fn is_decorated(text: &[u8]) -> bool {
        matches!(text, [b'+' | b'-', ..] | [b'0', b'0'..=b'9', ..])
    }

    /// Whether its mark could be a thousands separator.
    pub fn may_be_grouped(self) -> bool {
        let has_one_group = self.fraction.is_some_and(|digits| digits.len() == 3);
        has_one_group && self.exponent.is_none() && self.integer.len() <= 3 && self.has_integer()
    }

    pub fn has_three_decimals(self) -> bool {
        self.fraction == Some(b"000")
    }

    fn has_integer(self) -> bool {
        self.integer.first().is_some_and(|&digit| digit != b'0')
    }

    pub fn whole(self) -> Result<i64, Flaw> {
        let mut digits = self.integer.iter().chain(self.fraction.unwrap_or_default());
        let places = self.integer.len().saturating_add_signed(self.exponent.unwrap_or(0).into());
        let mut value = 0_i64;
        for _ in 0..places {
            let digit = digits.next().map_or(0, |digit| digit - b'0');
            let next = value.checked_mul(10).and_then(|value| value.checked_add(digit.into()));
            value = next.ok_or(Flaw::TooLarge)?;
        }
        match digits.all(|&digit| digit == b'0') {
            true => Ok(if self.is_negative { -value } else { value }),
            false => Err(Flaw::Fraction),
        }
    }

    /// As [`Self::whole`], but refuses what was probably another number before it was written.
    pub fn exact_whole(self) -> Result<i64, Flaw> {
        // R writes a round number as 1.2e+07. But `%g` cuts any number to six digits, and
        // spreadsheets cut those of twelve or more to what fits the cell.
        let written = self.integer.len() + self.fraction.map_or(0, <[u8]>::len);
        let size = self.whole()?.unsigned_abs();
        let length = size.checked_ilog10().map_or(0, |log| log as usize + 1);
        let is_cut = length > written && (written >= 5 || length >= 12);
        match self.is_float() && (is_cut || size > EXACT_IN_FLOAT) {
            true => Err(Flaw::Rounded),
            false => self.whole(),
        }
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

pub fn is_number(text: &[u8]) -> bool {
    Decimal::parse(text).is_some()
}

/// Whether it is what programs write for a number that they lack.
pub fn is_missing(text: &[u8]) -> bool {
    const WORDS: [&str; 5] = ["nan", "na", "n/a", "null", "none"];
    WORDS.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

/// Checks a weight that was rounded to float32. One that was not 0 must still be drawn at times.
pub fn checked_weight(rounded: f32, was_zero: impl FnOnce() -> bool) -> Option<f32> {
    match rounded == 0.0 && !was_zero() {
        true => rounded.is_sign_positive().then_some(f32::from_bits(1)),
        false => (rounded.is_finite() && rounded >= 0.0).then_some(rounded),
    }
}

/// The value of up to 16 leading digits, and their count. It reads words, so it needs 16 bytes.
#[inline(always)]
pub fn leading_digits(text: &[u8]) -> Option<(i64, usize)> {
    const POWERS: [u64; 9] =
        [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let (high, count) = digits_of_word(text.first_chunk()?);
    if count < 8 {
        return (count > 0).then_some((high as i64, count));
    }
    let (low, more) = digits_of_word(text[8..].first_chunk()?);
    Some(((high * POWERS[more] + low) as i64, count + more))
}

/// A branch for each digit would be mispredicted at the end of every number.
#[inline(always)]
fn digits_of_word(bytes: &[u8; 8]) -> (u64, usize) {
    const EACH_BYTE: u64 = u64::MAX / 255;
    let values = u64::from_le_bytes(*bytes) ^ (EACH_BYTE * u64::from(b'0'));
    let above_nine = (values | values.wrapping_add(EACH_BYTE * 0x76)) & (EACH_BYTE * 0x80);
    let count = above_nine.trailing_zeros() / 8;
    // The digits move to the top, and then neighbours merge: into twos, fours and eight.
    let ones = values.unbounded_shl(64 - 8 * count);
    let twos = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    ((fours & 0xffff) * 10_000 + (fours >> 32), count as usize)
}
