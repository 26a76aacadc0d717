//! How the parts of a registry are read from YAML: every field is optional and knows its place, so
//! that all that is wrong can be reported at once.

use std::fmt;
use std::rc::Rc;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use serde_saphyr::Spanned;

pub type Text = Spanned<String>;

/// serde's derive would stop at the first unknown field. It would also read a blank `host:` or
/// `query:` as one that was left out, which lifts the limit that the author began to write.
macro_rules! mapping {
    ($(#[$meta:meta])* $name:ident, $noun:literal { $($field:ident: $type:ty,)+ }) => {
        $(#[$meta])*
        #[derive(Default, Clone)]
        pub struct $name {
            $(pub $field: Option<serde_saphyr::Spanned<$type>>,)+
            unknown: Vec<serde_saphyr::Spanned<String>>,
        }

        impl $name {
            pub fn report_unknown_fields(&self, mistakes: &mut $crate::registry::mistake::Mistakes) {
                for field in &self.unknown {
                    let name = $crate::support::terminal::quoted(&field.value);
                    let known = [$(stringify!($field)),+].join(", ").replace("r#", "");
                    mistakes.add(field.referenced, format!("unknown field {name}; {} has: {known}", $noun));
                }
            }

            /// Copies each field that is left out here and that `wanted` accepts. Returns their names.
            #[allow(dead_code, reason = "only routes have defaults")]
            pub fn fill_from(&mut self, other: &Self, wanted: impl Fn(&str) -> bool) -> Vec<&'static str> {
                let mut filled = Vec::new();
                $(if self.$field.is_none() && other.$field.is_some() && wanted(stringify!($field)) {
                    self.$field.clone_from(&other.$field);
                    filled.push(stringify!($field));
                })+
                filled
            }
        }

        impl From<$name> for $crate::registry::mapping::Packed<$name> {
            fn from(whole: $name) -> Self {
                let mut packed = Self::default();
                $(packed.keep(whole.$field, |it, value| it.$field = Some(value));)+
                packed.keep(Some(whole.unknown).filter(|it| !it.is_empty()), |it, names| it.unknown = names);
                packed
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_map(Self::default())
            }
        }

        impl<'de> serde::de::Visitor<'de> for $name {
            type Value = Self;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str($noun)
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
                while let Some(key) = map.next_key::<serde_saphyr::Spanned<String>>()? {
                    match key.value.as_str() {
                        // A field that is named like a keyword is written `r#for`.
                        $(name if name == stringify!($field).trim_start_matches("r#") => self.$field = Some(map.next_value()?),)+
                        _ => {
                            map.next_value::<serde::de::IgnoredAny>()?;
                            self.unknown.push(key);
                        }
                    }
                }
                Ok(self)
            }
        }
    };
}

pub(crate) use mapping;

/// A mapping that takes room only for the fields that it has. A whole route takes kilobytes, however little it says.
#[derive(Default, Clone)]
pub struct Packed<T>(Vec<Setter<T>>);

type Setter<T> = Rc<dyn Fn(&mut T)>;

impl<T: Default + 'static> Packed<T> {
    pub fn keep<F: Clone + 'static>(&mut self, field: Option<F>, set: fn(&mut T, F)) {
        if let Some(value) = field {
            self.0.push(Rc::new(move |whole| set(whole, value.clone())));
        }
    }

    pub fn unpack(&self) -> T {
        let mut whole = T::default();
        self.0.iter().for_each(|set| set(&mut whole));
        whole
    }
}

impl<'de, T: Deserialize<'de> + Into<Self>> Deserialize<'de> for Packed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Into::into)
    }
}

/// A field that takes one word or a list, as `method` does.
#[derive(Clone)]
pub enum WordOrList {
    Word(String),
    List(Vec<Text>),
}

impl<'de> Deserialize<'de> for WordOrList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WordOrListVisitor)
    }
}

struct WordOrListVisitor;

impl<'de> Visitor<'de> for WordOrListVisitor {
    type Value = WordOrList;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a word or a list")
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<WordOrList, E> {
        Ok(WordOrList::Word(word.to_owned()))
    }

    /// The field's own check refuses a blank, with a message that fits that field.
    fn visit_unit<E: Error>(self) -> Result<WordOrList, E> {
        self.visit_str("")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<WordOrList, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(WordOrList::List)
    }
}

/// The items of a list that may be left out.
pub fn items<T>(list: &Option<Spanned<Vec<T>>>) -> &[T] {
    list.as_ref().map_or(&[], |list| &list.value)
}

pub fn is_on(flag: &Option<Spanned<bool>>) -> bool {
    flag.as_ref().is_some_and(|flag| flag.value)
}
