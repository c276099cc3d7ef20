//! Turns a piece of text into edges.

use std::borrow::Cow;

use super::dialect::{
    BLANKS, Dialect, Kind, line_length, shown, starts_with_cell_error, used_width,
};
use super::numbers::{Decimal, Flaw, checked_weight, is_missing, leading_digits};
use super::pairs::{Batch, ID_LIMIT};
use super::survey::Survey;
use crate::error::{Error, Result, bail, ensure, error};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Source,
    Target,
    Weight,
    Time,
    Unread,
}

#[derive(Default)]
struct Edge {
    ends: [i64; 2],
    weight: f32,
    time: i64,
}

pub struct Parser<'a> {
    survey: &'a Survey<'a>,
    /// Of the fields of a usual row.
    roles: Vec<Role>,
    /// How the first node is written.
    first_id: i64,
    /// The counts of sources and of targets.
    limits: [u64; 2],
}

impl<'a> Parser<'a> {
    pub fn new(survey: &'a Survey<'a>) -> Self {
        let columns = &survey.columns;
        let role = |column| match column {
            _ if column == columns.ends[0] => Role::Source,
            _ if column == columns.ends[1] => Role::Target,
            _ if Some(column) == columns.weight => Role::Weight,
            _ if Some(column) == columns.time => Role::Time,
            _ => Role::Unread,
        };
        let width = survey.usual_width.min(survey.widths.1).max(columns.needed());
        let most = survey.options.node_count.unwrap_or(ID_LIMIT).min(ID_LIMIT);
        let shape = survey.declared.matrix.map_or([most; 2], |matrix| matrix.shape);
        Self {
            survey,
            roles: (0..width).map(role).collect(),
            first_id: survey.declared.matrix.is_some().into(),
            limits: shape.map(|count| count.min(most) as u64),
        }
    }

    /// Reads whole records into `batch`, whose count of lines stops short of any that is bad.
    pub fn parse(&self, mut text: &[u8], batch: &mut Batch) -> Result<()> {
        // The shortest edge is two digits, a separator and a line end.
        batch.reset(text.len() / 4 + 1, &self.survey.columns)?;
        if self.survey.options.renumber {
            batch.reserve_names(text.len())?;
        }
        let mut fields = Vec::new();
        while !text.is_empty() {
            if let Some((edge, rest)) = self.usual_row(text) {
                self.push(&edge, batch);
                (text, batch.lines) = (rest, batch.lines + 1);
                continue;
            }
            let record = self.survey.dialect.split(text, &mut fields);
            match record.kind {
                Kind::Row => self.any_row(&fields, batch)?,
                Kind::Comment => self.check_comment(text)?,
                Kind::Unclosed => bail!(InvalidData, "a quote opens here and is never closed"),
                Kind::Misquoted => {
                    bail!(InvalidData, "text follows a closing quote; expected a separator")
                }
            }
            (text, batch.lines) = (&text[record.length..], batch.lines + record.lines);
        }
        Ok(())
    }

    #[inline(always)]
    fn push(&self, edge: &Edge, batch: &mut Batch) {
        batch.ends[0].push(edge.ends[0]);
        batch.ends[1].push(edge.ends[1]);
        if self.survey.columns.weight.is_some() {
            batch.weights.push(edge.weight);
        }
        if self.survey.columns.time.is_some() {
            batch.times.push(edge.time);
        }
    }

    /// Reads a sound row with bare ids, several times as fast as [`Self::any_row`] would.
    #[inline(always)]
    fn usual_row<'t>(&self, mut text: &'t [u8]) -> Option<(Edge, &'t [u8])> {
        let dialect = &self.survey.dialect;
        let second = if dialect.separator == BLANKS { b'\t' } else { dialect.separator };
        let mut edge = Edge::default();
        for (column, &role) in self.roles.iter().enumerate() {
            if column > 0 {
                let (&separator, rest) = text.split_first()?;
                text = (separator == dialect.separator || separator == second).then_some(rest)?;
            }
            let length;
            match role {
                Role::Source => (edge.ends[0], length) = self.usual_id(text, 0)?,
                Role::Target => (edge.ends[1], length) = self.usual_id(text, 1)?,
                Role::Time => (edge.time, length) = leading_digits(text)?,
                Role::Unread => length = plain_length(text, dialect)?,
                Role::Weight => {
                    length = plain_length(text, dialect)?;
                    edge.weight = self.weight(&text[..length]).ok()?;
                }
            }
            text = &text[length..];
        }
        match text {
            [b'\n', rest @ ..] | [b'\r' | b' ', b'\n', rest @ ..] => Some((edge, rest)),
            _ => None,
        }
    }

    #[inline(always)]
    fn usual_id(&self, text: &[u8], side: usize) -> Option<(i64, usize)> {
        let (written, length) = leading_digits(text)?;
        let is_name = self.survey.options.renumber && length > 1 && text[0] == b'0';
        let id = written - self.first_id;
        ((id as u64) < self.limits[side] && !is_name).then_some((id, length))
    }

    fn any_row(&self, fields: &[&[u8]], batch: &mut Batch) -> Result<()> {
        let Survey { columns, widths: (fewest, most), model_line, .. } = self.survey;
        let used = used_width(fields);
        if used == 0 || self.repeats_header(&fields[..used]) {
            return Ok(());
        }
        let (count, needed) = (fields.len(), columns.needed());
        ensure!(
            count >= needed,
            InvalidData,
            "it is {}; expected at least {needed} fields{}",
            shown(&fields.join(&self.survey.dialect.separator)),
            if self.survey.usual_width == 1 {
                ", so specify `separator` or `skip_lines`"
            } else {
                ""
            }
        );
        ensure!(
            count >= *fewest && used <= *most,
            InvalidData,
            "it has {} fields; expected {}, as line {model_line} has. If that is as it should be, \
             specify `source_column` and `target_column` by position, from 0",
            if used > *most { used } else { count },
            if used > *most { most } else { fewest }
        );
        let mut edge = Edge::default();
        for (side, what) in ["source", "target"].into_iter().enumerate() {
            let field = fields[columns.ends[side]];
            edge.ends[side] = self.id(field, side, batch).map_err(|why| bad(what, field, &why))?;
        }
        if let Some(field) = columns.weight.map(|column| fields[column]) {
            edge.weight = self.weight(field).map_err(|why| bad("weight", field, why))?;
        }
        if let Some(field) = columns.time.map(|column| fields[column]) {
            let time = self.decimal(field).and_then(Decimal::whole);
            edge.time = time.map_err(|flaw| bad("time", field, flaw.explanation()))?;
        }
        self.push(&edge, batch);
        Ok(())
    }

    /// Files that were joined end to end have a header each.
    fn repeats_header(&self, fields: &[&[u8]]) -> bool {
        self.survey.columns.names.as_ref().is_some_and(|names| {
            let names = names.0.iter().map(String::as_bytes);
            let is_word = |field: &&[u8]| Decimal::parse(field).is_none();
            fields.len() >= 2
                && names.take(fields.len()).eq(fields.iter().copied())
                && fields.iter().any(is_word)
        })
    }

    /// Among names, `#rust,#python` is as likely an edge as a comment.
    fn check_comment(&self, text: &[u8]) -> Result<()> {
        let Survey { dialect, habits, options, usual_width, .. } = self.survey;
        let line = text[..line_length(text)].trim_ascii();
        let after_marks = line.iter().find(|byte| !b"#%/".contains(byte));
        let is_word = after_marks.is_some_and(|byte| !byte.is_ascii_whitespace());
        if options.renumber && !habits.ids_are_numbers && dialect.comment_marks.is_none() && is_word
        {
            let mut fields = Vec::new();
            Dialect { comment_marks: Some(b""), ..*dialect }.split(line, &mut fields);
            ensure!(
                fields.len() != *usual_width,
                InvalidData,
                "{} may be a comment or an edge; specify `comment_marks`, which may be empty",
                shown(line)
            );
        }
        Ok(())
    }

    fn decimal<'t>(&self, field: &'t [u8]) -> Result<Decimal<'t>, Flaw> {
        let number = Decimal::parse(field).ok_or(Flaw::NotANumber)?;
        match number.may_be_grouped() && !self.survey.habits.ids_have_three_decimals {
            true => Err(Flaw::MaybeGrouped),
            false => Ok(number),
        }
    }

    fn id(&self, field: &[u8], side: usize, batch: &mut Batch) -> Result<i64, Cow<'static, str>> {
        let Survey { options, habits, declared, .. } = self.survey;
        let number = self.decimal(field);
        let written = number.and_then(Decimal::exact_whole);
        let is_gap = written.is_err()
            && (starts_with_cell_error(field) || habits.ids_are_numbers && is_missing(field));
        if field.is_empty() || is_gap {
            return Err("expected an id".into());
        }
        if options.renumber && declared.matrix.is_none() {
            let is_name = match written {
                Ok(id) if id as usize >= ID_LIMIT || Decimal::is_decorated(field) => true,
                Ok(_) => habits.ids_have_names && number.is_ok_and(Decimal::is_float),
                Err(Flaw::Rounded) => habits.ids_have_names,
                Err(_) => true,
            };
            if is_name {
                return batch.add_name(field).map_err(Cow::from);
            }
            batch.has_float_id |= number.is_ok_and(Decimal::is_float);
        }
        let (first, limit) = (self.first_id, self.limits[side]);
        match written {
            Ok(id) if id >= first && ((id - first) as u64) < limit => Ok(id - first),
            Ok(_) if limit == ID_LIMIT as u64 => {
                Err("expected 0 or more, or specify `renumber`".into())
            }
            Ok(_) => Err(format!("expected {first} to {}", limit as i64 + first - 1).into()),
            Err(flaw @ (Flaw::NotANumber | Flaw::TooLarge)) if declared.matrix.is_none() => {
                Err(format!("{}, or specify `renumber` for text ids", flaw.explanation()).into())
            }
            Err(flaw) => Err(flaw.explanation().into()),
        }
    }

    fn weight(&self, field: &[u8]) -> Result<f32, &'static str> {
        let (has_comma, wants_comma) =
            (field.contains(&b','), self.survey.habits.weights_have_commas);
        if has_comma != wants_comma && Decimal::parse(field).is_some_and(Decimal::may_be_grouped) {
            return Err(Flaw::MaybeGrouped.explanation());
        }
        let text = str::from_utf8(field).unwrap_or_default();
        let weight = if has_comma { text.replace(',', ".").parse() } else { text.parse::<f32>() };
        let mut mantissa = field.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
        let was_zero = || mantissa.all(|byte| !matches!(byte, b'1'..=b'9'));
        let weight = weight.ok().and_then(|weight| checked_weight(weight, was_zero));
        weight.ok_or("expected a finite number that is 0 or more")
    }
}

/// The length of a word or number with nothing in it that the splitter would treat specially.
#[inline(always)]
fn plain_length(text: &[u8], dialect: &Dialect<'_>) -> Option<usize> {
    let is_plain = |&&byte: &&u8| {
        let is_usual =
            byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+' | b':' | b'_');
        is_usual && byte != dialect.separator
    };
    let length = text.iter().take_while(is_plain).count();
    (length > 0 && !dialect.starts_comment(text)).then_some(length)
}

fn bad(what: &str, field: &[u8], why: &str) -> Error {
    match field {
        [] => error!(InvalidData, "the {what} is empty; {why}"),
        _ => error!(InvalidData, "the {what} is {}; {why}", shown(field)),
    }
}
