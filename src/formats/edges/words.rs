//! What the words in a column's name say about it.

/// Words that say no more than that a column names nodes.
const ID_WORDS: &[&str] = &[
    "id", "idx", "index", "key", "name", "no", "num", "number", "node", "vertex", "user",
    "account", "address", "addr", "ip", "url",
];
const TIME_WORDS: &[&str] = &["time", "timestamp", "datetime", "date", "year", "month", "ts"];
const DATA_WORDS: &[&str] = &[
    "weight",
    "w",
    "rating",
    "score",
    "value",
    "label",
    "type",
    "sign",
    "cost",
    "count",
    "amount",
    "length",
    "distance",
    "note",
    "comment",
    "vote",
    "step",
    "flow",
    "priority",
    "capacity",
    "price",
    "quantity",
    "duration",
    "frequency",
    "probability",
    "status",
    "valid",
    "port",
];

/// How two names differ in one pair of words, such as `src` and `dst`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// The rest is empty or speaks of ids, as in `FromNodeId`.
    Ids,
    /// The rest is other words, as in `src_port`.
    Words,
    /// The rest has a number, as in `src1`, which is more like a node's name than a column's.
    Numbered,
}

/// A name's words, in lower case.
#[derive(Debug, Default)]
pub struct Words(Vec<String>);

impl Words {
    /// A word ends at punctuation, where capitals begin, and between letters and digits.
    pub fn of(name: &str) -> Self {
        let (mut words, mut last) = (Vec::<String>::new(), ' ');
        for letter in name.chars() {
            let goes_on = last.is_alphanumeric()
                && last.is_numeric() == letter.is_numeric()
                && !(last.is_lowercase() && letter.is_uppercase());
            match words.last_mut() {
                _ if !letter.is_alphanumeric() => {}
                Some(word) if goes_on => word.extend(letter.to_lowercase()),
                _ => words.push(letter.to_lowercase().collect()),
            }
            last = letter;
        }
        Self(words)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All the words, with nothing between them.
    pub fn key(&self) -> String {
        self.0.concat()
    }

    pub fn is_time(&self) -> bool {
        self.has_any(TIME_WORDS)
    }

    /// Whether it names something that an edge has, as `comment` does and `comment_id` does not.
    pub fn is_data(&self) -> bool {
        let ends_as_id = self.0.last().is_some_and(|word| word == "id");
        !ends_as_id && (self.is_time() || self.has_any(DATA_WORDS))
    }

    fn has_any(&self, list: &[&str]) -> bool {
        let is_listed = |word: &str| list.contains(&word);
        self.0.iter().any(|word| is_listed(word) || word.strip_suffix('s').is_some_and(is_listed))
    }

    /// The key of this name with `opposite` in place of `word`, if it has that word.
    pub fn counterpart(&self, word: &str, opposite: &str) -> Option<(String, Likeness)> {
        // Among words for ids, one is plain even with nothing to part them, as in `srcid`.
        let key = self.key();
        let mut cuts = key.match_indices(word).map(|(at, _)| (&key[..at], &key[at + word.len()..]));
        if let Some((before, after)) = cuts.find(|(before, after)| is_id(before) && is_id(after)) {
            return Some(([before, opposite, after].concat(), Likeness::Ids));
        }
        let at = self.0.iter().position(|own| own == word)?;
        let (before, after) = (self.0[..at].concat(), self.0[at + 1..].concat());
        let has_number = before.chars().chain(after.chars()).any(char::is_numeric);
        let likeness = if has_number { Likeness::Numbered } else { Likeness::Words };
        Some((before + opposite + &after, likeness))
    }
}

/// Whether some text is nothing but a few words for ids.
fn is_id(text: &str) -> bool {
    const LONGEST: usize = 24;
    let mut rests = ID_WORDS.iter().filter_map(|word| text.strip_prefix(word));
    text.is_empty() || text.len() <= LONGEST && rests.any(is_id)
}
