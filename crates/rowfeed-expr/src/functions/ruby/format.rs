//! `format` and `String#%`, with the directives `%s`, `%d`, `%x` and `%f`.

use std::io::Write;
use std::iter::repeat_n;

use rowfeed_model::Value;

use super::{Object, beyond, raise};
use crate::Outcome;
use crate::functions::text::split_chars;
use crate::functions::{Args, Function, MANY, VARIES, prepared};
use crate::ops::append;

pub static FORMAT: Function = Function::staged(&["format"], 1..=MANY, VARIES, &[0], |args| {
    let format = Format::compile(args.text(0)?)?;
    prepared(move |args| format.apply(&args.values[1..], args))
})
.taking_null();

/// An array on the right of `%` is the list of values.
pub static FORMAT_OPERATOR: Function = Function::staged(&["%"], 2..=2, VARIES, &[0], |args| {
    let format = Format::compile(args.text(0)?)?;
    prepared(move |args| match args.object(1)? {
        Object::Array(values) => format.apply(values, args),
        _ => format.apply(&args.values[1..], args),
    })
})
.taking_null();

struct Format {
    /// Each with the text before it.
    directives: Vec<(String, Directive)>,
    ending: String,
}

struct Directive {
    letter: char,
    to_left: bool,
    with_zeros: bool,
    with_plus: bool,
    width: usize,
    precision: Option<usize>,
}

impl Format {
    fn compile(mut format: &str) -> Outcome<Self> {
        let (mut directives, mut ending) = (Vec::new(), String::new());
        while let Some((literal, rest)) = format.split_once('%') {
            ending += literal;
            if let Some(rest) = rest.strip_prefix('%') {
                ending.push('%');
                format = rest;
                continue;
            }
            let (directive, rest) = Directive::read(rest).ok_or_else(|| beyond("this format"))?;
            directives.push((std::mem::take(&mut ending), directive));
            format = rest;
        }
        Ok(Self { directives, ending: ending + format })
    }

    fn apply<'a>(&self, values: &[Value<'a>], args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
        args.build(|out| {
            let mut values = values.iter();
            for (before, directive) in &self.directives {
                let value =
                    values.next().ok_or_else(|| raise("ArgumentError", "too few arguments"))?;
                append(out, before)?;
                directive.write(args.open(*value)?, args, out)?;
            }
            append(out, &self.ending)
        })
    }
}

impl Directive {
    fn read(text: &str) -> Option<(Self, &str)> {
        let (settings, rest) = text.split_at(text.find(|c: char| !"-+.0123456789".contains(c))?);
        let sizes = settings.trim_start_matches(['-', '+', '0']);
        let flags = &settings[..settings.len() - sizes.len()];
        let (width, precision) = sizes.split_once('.').map_or((sizes, None), |(w, p)| (w, Some(p)));
        let size = |digits: &str| digits.parse::<u8>().ok().filter(|_| !digits.starts_with('+'));
        let mut rest = rest.chars();
        let directive = Self {
            letter: rest.next()?,
            to_left: flags.contains('-'),
            with_zeros: flags.contains('0'),
            with_plus: flags.contains('+'),
            width: if width.is_empty() { 0 } else { size(width)?.into() },
            precision: match precision {
                Some(digits) => Some(size(digits)?.into()),
                None => None,
            },
        };
        let is_known = matches!(
            (directive.letter, directive.precision),
            ('s', _) | ('d' | 'i' | 'x' | 'X', None) | ('f', None | Some(..=14))
        );
        is_known.then_some((directive, rest.as_str()))
    }

    fn write<'a>(&self, object: Object<'a>, args: &Args<'_, 'a>, out: &mut Vec<u8>) -> Outcome<()> {
        let start = out.len();
        let mut zeros_at = None;
        let length = if self.letter == 's' {
            let text = split_chars(object.to_s(args.context)?, self.precision.unwrap_or(MANY)).0;
            append(out, text)?;
            text.chars().count()
        } else {
            self.write_number(object, args, out)?;
            let has_sign = matches!(out.get(start), Some(b'-' | b'+'));
            zeros_at = self.with_zeros.then_some(start + usize::from(has_sign));
            out.len() - start
        };
        let (at, filler) = match zeros_at {
            _ if self.to_left => (out.len(), b' '),
            Some(at) => (at, b'0'),
            None => (start, b' '),
        };
        let missing = self.width.saturating_sub(length);
        out.extend(repeat_n(filler, missing));
        out[at..].rotate_right(missing);
        Ok(())
    }

    fn write_number(&self, object: Object, args: &Args, out: &mut Vec<u8>) -> Outcome<()> {
        let is_float = self.letter == 'f';
        let number = match object {
            // A leading zero would make it octal.
            Object::String(text) if text == "0" || !text.starts_with(['0', '-', '+']) => {
                text.parse().map_or(object, Object::Integer)
            }
            Object::Float(float) if !is_float && float.abs() < 9e18 => {
                Object::Integer(float as i64)
            }
            _ => object,
        };
        let mut sign = |is_negative: bool| {
            out.extend(is_negative.then_some(b'-').or(self.with_plus.then_some(b'+')));
        };
        let places = self.precision.unwrap_or(6);
        let _ = match (self.letter, number) {
            ('d' | 'i', Object::Integer(int)) => {
                sign(int < 0);
                write!(out, "{}", int.unsigned_abs())
            }
            ('x' | 'X', Object::Integer(int @ 0..)) => {
                sign(false);
                if self.letter == 'x' { write!(out, "{int:x}") } else { write!(out, "{int:X}") }
            }
            ('f', Object::Integer(int)) if int.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => {
                sign(int < 0);
                write!(out, "{:.places$}", int.unsigned_abs() as f64)
            }
            ('f', Object::Float(float)) if let Some(size) = rounded(float.abs(), places) => {
                sign(float.is_sign_negative());
                write!(out, "{size:.places$}")
            }
            (_, Object::Nil | Object::Bool(_) | Object::Array(_) | Object::Hash(_)) => {
                let class = if is_float { "Float" } else { "Integer" };
                let message = format!("can't convert {} into {class}", object.described());
                return Err(raise("TypeError", message));
            }
            _ => return Err(args.declined(object)),
        };
        Ok(())
    }
}

/// Ruby takes what is written as a half, such as 2.675, to the even digit, although the float lies
/// a little to one side. `None` for a float that is only near one.
fn rounded(size: f64, places: usize) -> Option<f64> {
    let scale = 10_f64.powi(places as i32);
    let units = size * scale;
    let half = units.floor() + 0.5;
    match units {
        _ if !units.is_finite() => None,
        1e15.. => Some(size),
        _ if (units - half).abs() > units * 1e-14 => Some(size),
        1.0..1e13 if half / scale == size => Some(half.round_ties_even() / scale),
        _ => None,
    }
}
