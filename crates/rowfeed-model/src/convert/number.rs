//! Reads numbers as programs and people write them, and keeps their digits as text.

use bumpalo::Bump;

use crate::DecimalMark;

/// An integer that fits 64 bits, written the one way that it prints: no `+`, `-0` or leading zero.
#[inline]
pub fn plain_int(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if digits.len() > 19 || !matches!(digits, [b'1'..=b'9', ..]) {
        return None;
    }
    let size = digits.iter().try_fold(0u64, |size, digit| {
        let digit = digit.wrapping_sub(b'0');
        (digit < 10).then(|| size * 10 + u64::from(digit))
    })?;
    if negative { 0i64.checked_sub_unsigned(size) } else { i64::try_from(size).ok() }
}

/// The numbers that have no digits.
#[derive(Clone, Copy, PartialEq)]
pub enum Special {
    NaN,
    Infinity,
    NegInfinity,
}

impl Special {
    pub fn read(text: &str) -> Option<Self> {
        let word = text.strip_prefix(['+', '-']).unwrap_or(text);
        if word.eq_ignore_ascii_case("inf") || word.eq_ignore_ascii_case("infinity") {
            return Some(if text.starts_with('-') { Self::NegInfinity } else { Self::Infinity });
        }
        word.eq_ignore_ascii_case("nan").then_some(Self::NaN)
    }

    pub fn of(float: f64) -> Option<Self> {
        match float {
            f64::INFINITY => Some(Self::Infinity),
            f64::NEG_INFINITY => Some(Self::NegInfinity),
            _ => float.is_nan().then_some(Self::NaN),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::NaN => "NaN",
            Self::Infinity => "Infinity",
            Self::NegInfinity => "-Infinity",
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Self::NaN => f64::NAN,
            Self::Infinity => f64::INFINITY,
            Self::NegInfinity => f64::NEG_INFINITY,
        }
    }
}

/// A finite number, in the pieces of its text.
#[derive(Clone, Copy)]
pub struct Number<'a> {
    text: &'a str,
    pub negative: bool,
    /// The digits before the mark, with any separators between their groups.
    whole: &'a str,
    separator: Option<char>,
    mark: Option<DecimalMark>,
    pub fraction: &'a str,
    /// What follows the `e`, or nothing.
    exponent: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NotRead {
    NoNumber,
    /// It is one number with a decimal point and another with a decimal comma.
    Ambiguous,
}

impl<'a> Number<'a> {
    /// Reads the syntax of programs: a decimal point and no grouping.
    #[inline]
    pub fn plain(text: &'a str) -> Option<Self> {
        Self::with_mark(text, DecimalMark::Point)
            .filter(|number| number.separator.is_none() && !text.starts_with('\u{2212}'))
    }

    /// Reads a cell. With no mark known, it must mean one number.
    #[inline]
    pub fn spelled(text: &'a str, mark: Option<DecimalMark>) -> Result<Self, NotRead> {
        let number = match mark {
            Some(mark) => Self::with_mark(text, mark),
            None => match Self::with_mark(text, DecimalMark::Point) {
                Some(point)
                    if point.proves().is_some()
                        && Self::with_mark(text, DecimalMark::Comma).is_some() =>
                {
                    return Err(NotRead::Ambiguous);
                }
                point => point.or_else(|| Self::with_mark(text, DecimalMark::Comma)),
            },
        };
        number.ok_or(NotRead::NoNumber)
    }

    #[inline]
    fn with_mark(text: &'a str, mark: DecimalMark) -> Option<Self> {
        let (mark_char, other) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
        let (negative, unsigned) = match text.as_bytes().first()? {
            b'-' => (true, &text[1..]),
            b'+' => (false, &text[1..]),
            _ => text.strip_prefix('\u{2212}').map_or((false, text), |rest| (true, rest)),
        };
        let (lead, mut rest) = leading_digits(unsigned);
        let separator = rest.chars().next().filter(|&next| {
            next == other || matches!(next, ' ' | '\u{a0}' | '\u{202f}' | '\'' | '\u{2019}')
        });
        if let Some(separator) = separator {
            (matches!(lead.len(), 1..=3) && !lead.starts_with('0')).then_some(())?;
            while let Some((group, after)) = rest.strip_prefix(separator).map(leading_digits) {
                rest = (group.len() == 3).then_some(after)?;
            }
        }
        let whole = &unsigned[..unsigned.len() - rest.len()];
        let after_mark = rest.strip_prefix(mark_char);
        let (fraction, rest) = after_mark.map_or(("", rest), leading_digits);
        let exponent = match rest.as_bytes() {
            [] => "",
            [b'e' | b'E', ..] if separator.is_none() => {
                let exponent = &rest[1..];
                let (digits, rest) =
                    leading_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent));
                (!digits.is_empty() && rest.is_empty()).then_some(exponent)?
            }
            _ => return None,
        };
        let mark = after_mark.map(|_| mark);
        (!whole.is_empty() || !fraction.is_empty()).then_some(Self {
            text,
            negative,
            whole,
            separator,
            mark,
            fraction,
            exponent,
        })
    }

    /// The decimal mark that this reading takes for granted, if it does.
    #[inline]
    pub fn proves(&self) -> Option<DecimalMark> {
        match self.separator {
            Some(',') => Some(DecimalMark::Point),
            Some('.') => Some(DecimalMark::Comma),
            _ => self.mark,
        }
    }

    /// Whether this is more likely a name made of digits, whose spelling matters: a postal code, a
    /// phone number, a part number or an IP address.
    #[inline]
    pub fn looks_like_code(&self) -> bool {
        if self.whole.len() > 1 && self.whole.starts_with('0') {
            return true;
        }
        if self.mark.is_some() {
            // `1.` numbers an item, and `,5` is the end of a list.
            return self.fraction.is_empty()
                || self.whole.is_empty() && self.mark == Some(DecimalMark::Comma);
        }
        let octets = || self.whole.split('.').map(|group| group.parse::<u8>().is_ok());
        match self.separator {
            _ if !self.exponent.is_empty() => !self.exponent.starts_with(['+', '-']),
            _ if self.negative => self.whole == "0",
            _ if self.text.starts_with('+') => true,
            Some(' ') => self.whole_len() >= 9,
            Some('.') => octets().eq([true; 4]),
            _ => false,
        }
    }

    pub fn is_integer_syntax(&self) -> bool {
        self.mark.is_none() && self.exponent.is_empty()
    }

    /// The text, if it is in JSON's syntax.
    #[inline]
    fn json(&self) -> Option<&'a str> {
        let valid = matches!(self.text.as_bytes(), [b'-' | b'0'..=b'9', ..])
            && matches!(self.whole.as_bytes(), [_] | [b'1'..=b'9', ..])
            && self.separator.is_none()
            && self.mark.is_none_or(|mark| mark == DecimalMark::Point && !self.fraction.is_empty());
        valid.then_some(self.text)
    }

    /// The text, if it is in JSON's syntax with no exponent and is not a negative zero.
    #[inline]
    pub fn plain_digits(&self) -> Option<&'a str> {
        self.json().filter(|_| self.exponent.is_empty() && !(self.negative && self.is_zero()))
    }

    /// Gives out the number in JSON's syntax, piece by piece.
    pub fn emit(&self, put: &mut impl FnMut(&str)) {
        if self.negative {
            put("-");
        }
        match self.whole.trim_start_matches('0') {
            "" => put("0"),
            whole => whole.split(|c: char| !c.is_ascii_digit()).for_each(&mut *put),
        }
        for (start, part) in [(".", self.fraction), ("e", self.exponent)] {
            if !part.is_empty() {
                put(start);
                put(part);
            }
        }
    }

    #[inline]
    pub fn to_json(self, arena: &'a Bump) -> &'a str {
        self.json().unwrap_or_else(|| {
            let mut json =
                bumpalo::collections::String::with_capacity_in(self.text.len() + 1, arena);
            self.emit(&mut |text| json.push_str(text));
            json.into_bump_str()
        })
    }

    /// All digits as written, in ASCII, without the mark.
    pub fn digits(&self) -> impl Iterator<Item = u8> + Clone + use<'a> {
        self.whole.bytes().filter(u8::is_ascii_digit).chain(self.fraction.bytes())
    }

    pub fn is_zero(&self) -> bool {
        self.digits().all(|digit| digit == b'0')
    }

    #[inline]
    fn whole_len(&self) -> usize {
        match self.separator {
            Some(_) => self.whole.bytes().filter(u8::is_ascii_digit).count(),
            None => self.whole.len(),
        }
    }

    /// The exponent, held to a size that is past every limit and safe to add to.
    #[inline]
    pub fn exponent(&self) -> i64 {
        let digits = self.exponent.bytes().filter(u8::is_ascii_digit);
        let size =
            digits.fold(0, |size: i64, digit| (size * 10 + i64::from(digit - b'0')).min(1 << 40));
        if self.exponent.starts_with('-') { -size } else { size }
    }

    /// How many of [`Self::digits`] stand before the point, once the exponent has moved it.
    #[inline]
    pub fn point(&self) -> i64 {
        self.whole_len() as i64 + self.exponent()
    }

    /// The number times 10^`shift`, rounded half away from zero, and whether that was exact.
    /// `None` if it is too large.
    pub fn scaled(&self, shift: u32) -> Option<(i128, bool)> {
        let mut places = self.point() + i64::from(shift);
        let (mut size, mut exact) = (0i128, true);
        for digit in self.digits().map(|digit| i128::from(digit - b'0')) {
            match places {
                1.. => size = size.checked_mul(10)?.checked_add(digit)?,
                0 if digit >= 5 => (size, exact) = (size.checked_add(1)?, false),
                _ => exact &= digit == 0,
            }
            places -= 1;
        }
        if places > 0 && size != 0 {
            size = size.checked_mul(10i128.checked_pow(places.try_into().ok()?)?)?;
        }
        Some((if self.negative { -size } else { size }, exact))
    }

    /// The number, if it is a whole one that fits.
    pub fn to_i64(self) -> Option<i64> {
        self.scaled(0).and_then(|(int, exact)| int.try_into().ok().filter(|_| exact))
    }
}

#[inline]
fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
