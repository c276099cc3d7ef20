//! Splits text into records and fields. A record is a line, unless quotes carry it over several.

use memchr::{memchr, memchr2};

/// As a separator, any run of spaces and tabs.
pub const BLANKS: u8 = b' ';

/// What surrounds a value unseen. Joined files have byte-order marks inside, and DOS an end mark.
const PADDING: [&[u8]; 5] = [b" ", b"\t", "\u{a0}".as_bytes(), "\u{feff}".as_bytes(), b"\x1a"];

#[derive(Clone, Copy, Debug)]
pub struct Dialect<'a> {
    pub separator: u8,
    /// `None` for the usual ones.
    pub comment_marks: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It has fields, which may all be empty.
    Row,
    Comment,
    /// The text ends inside quotes.
    Unclosed,
    /// More follows a closing quote in the same field.
    Misquoted,
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub kind: Kind,
    /// In bytes, with its line end.
    pub length: usize,
    pub lines: usize,
}

impl Dialect<'_> {
    pub fn starts_comment(&self, text: &[u8]) -> bool {
        match self.comment_marks {
            Some(marks) => text.first().is_some_and(|first| marks.contains(first)),
            None if text.starts_with(b"#") => !starts_with_cell_error(text),
            None => matches!(text, [b'%', ..] | [b'/', b'/', ..]),
        }
    }

    /// Reads the record at the start of `text`. Its fields lose their quotes and padding.
    pub fn split<'t>(&self, text: &'t [u8], fields: &mut Vec<&'t [u8]>) -> Record {
        fields.clear();
        let mut rest = self.skip_padding(text);
        let mut kind = if self.starts_comment(rest) { Kind::Comment } else { Kind::Row };
        let mut lines = 1;
        while kind == Kind::Row && !self.ends_row(rest, fields.len()) {
            let field;
            if let [b'"', inside @ ..] = rest {
                let Some(end) = closing_quote(inside) else {
                    return Record { kind: Kind::Unclosed, length: text.len(), lines };
                };
                (field, rest) = (&inside[..end], self.skip_padding(&inside[end + 1..]));
                lines += count_line_ends(field);
                let is_apart = self.separator == BLANKS || rest.first() == Some(&self.separator);
                if !is_apart && !is_at_line_end(rest) && !self.starts_comment(rest) {
                    kind = Kind::Misquoted;
                }
            } else {
                (field, rest) = rest.split_at(self.bare_length(rest));
            }
            fields.push(trimmed(field));
            match rest.split_first() {
                _ if self.separator == BLANKS => rest = self.skip_padding(rest),
                Some((&next, after)) if next == self.separator => rest = self.skip_padding(after),
                _ => break,
            }
        }
        Record { kind, length: text.len() - rest.len() + line_length(rest), lines }
    }

    /// NetworkX writes a dict of attributes after the ids.
    fn ends_row(&self, rest: &[u8], fields_before: usize) -> bool {
        let is_dict = fields_before >= 2 && rest.starts_with(b"{");
        self.separator == BLANKS && (is_at_line_end(rest) || is_dict || self.starts_comment(rest))
    }

    fn bare_length(&self, text: &[u8]) -> usize {
        let second = if self.separator == BLANKS { b'\t' } else { self.separator };
        let ends_field = |byte: &u8| [self.separator, second, b'\n', b'\r'].contains(byte);
        // Only after a number is it plain that a mark begins a comment, and is no part of a name.
        let digits = text.iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b'.').count();
        let after = text[digits..].trim_ascii_start();
        let is_spaced = digits > 0 && text.get(digits) == Some(&b' ');
        let end = text.iter().position(ends_field).unwrap_or(text.len());
        let has_comment = is_spaced && text.len() - after.len() < end && self.starts_comment(after);
        if has_comment { digits } else { end }
    }

    fn skip_padding<'t>(&self, mut text: &'t [u8]) -> &'t [u8] {
        let is_padding =
            |padding: &&&[u8]| self.separator == BLANKS || padding[0] != self.separator;
        while !text.first().is_some_and(u8::is_ascii_graphic)
            && let Some(rest) =
                PADDING.iter().filter(is_padding).find_map(|padding| text.strip_prefix(*padding))
        {
            text = rest;
        }
        text
    }
}

/// What a spreadsheet shows for a formula that failed.
pub fn starts_with_cell_error(text: &[u8]) -> bool {
    const ERRORS: [&str; 7] = ["#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];
    ERRORS.iter().any(|error| text.starts_with(error.as_bytes()))
}

/// Also takes off single quotes, which are too common in names to be trusted with separators.
fn trimmed(mut field: &[u8]) -> &[u8] {
    while !field.last().is_some_and(u8::is_ascii_graphic)
        && let Some(rest) = PADDING.iter().find_map(|padding| field.strip_suffix(*padding))
    {
        field = rest;
    }
    match field.trim_ascii_start() {
        [b'\'', inside @ .., b'\''] => inside,
        field => field,
    }
}

/// A quote inside quotes is written twice.
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut end = memchr(b'"', text)?;
    while text.get(end + 1) == Some(&b'"') {
        end += 2 + memchr(b'"', &text[end + 2..])?;
    }
    Some(end)
}

fn is_at_line_end(text: &[u8]) -> bool {
    matches!(text, [] | [b'\n' | b'\r', ..])
}

/// Up to and with the first LF, CRLF or CR, or else all of it.
pub fn line_length(text: &[u8]) -> usize {
    match memchr2(b'\n', b'\r', text) {
        Some(end) if text[end..].starts_with(b"\r\n") => end + 2,
        Some(end) => end + 1,
        None => text.len(),
    }
}

fn count_line_ends(text: &[u8]) -> usize {
    let ends_line = |&at: &usize| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n');
    memchr::memchr2_iter(b'\n', b'\r', text).filter(ends_line).count()
}

/// The count of fields up to the last that is not empty.
pub fn used_width(fields: &[&[u8]]) -> usize {
    fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1)
}

/// The start of some text, in quotes, for a message.
pub fn shown(text: &[u8]) -> String {
    const MOST_BYTES: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(MOST_BYTES)]);
    format!("{start:?}{}", if text.len() > MOST_BYTES { "..." } else { "" })
}
