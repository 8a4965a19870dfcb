//! The vocabulary in which documents are described, and its translation to JSON Schema.

use std::sync::OnceLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::lease::{Budget, Rule};

#[derive(derive_more::From)]
pub enum Form {
    Any,
    Null,
    Boolean,
    False,
    /// A string of `least` to `most` characters.
    Text {
        least: usize,
        most: Option<usize>,
    },
    #[from]
    Entry(Rule),
    #[from(Pattern)]
    Pattern(Box<Pattern>),
    Choice(&'static [&'static str]),
    Integer {
        least: u64,
        most: u64,
    },
    Number(Sign),
    List {
        item: Box<Form>,
        non_empty: bool,
    },
    #[from(Object)]
    Object(Box<Object>),
    /// Forms of different JSON types.
    Either(Vec<Form>),
    /// Objects told apart by the string in the member `tag`.
    Tagged {
        tag: &'static str,
        variants: Vec<(&'static str, Object)>,
    },
}

#[derive(Clone, Copy)]
pub enum Sign {
    Any,
    NotNegative,
    Positive,
}

pub const TEXT: Form = Form::Text { least: 0, most: None };
pub const NON_EMPTY: Form = Form::Text { least: 1, most: None };
pub const COUNT: Form = Form::Integer { least: 0, most: Budget::MAX };

pub fn list(item: impl Into<Form>) -> Form {
    Form::List { item: Box::new(item.into()), non_empty: false }
}

/// An object that takes any member that is not named.
pub fn object() -> Object {
    Object::default()
}

/// An object whose values all have one form.
pub fn map(values: impl Into<Form>) -> Object {
    Object { values: Some(values.into()), ..Object::default() }
}

/// A string that matches `source`, which `meaning` puts in words.
pub fn pattern(source: impl Into<String>, meaning: &'static str) -> Pattern {
    Pattern { source: source.into(), meaning, forbids: false, test: None, regex: OnceLock::new() }
}

pub struct Pattern {
    source: String,
    pub meaning: &'static str,
    /// A match is the fault, and what matched may be a secret.
    pub forbids: bool,
    test: Option<fn(&str) -> bool>,
    regex: OnceLock<Regex>,
}

impl Pattern {
    pub fn forbidden(self) -> Self {
        Self { forbids: true, ..self }
    }

    /// The same test in code, for a pattern that a short-lived process must not wait to compile.
    pub fn tested_by(self, test: fn(&str) -> bool) -> Self {
        Self { test: Some(test), ..self }
    }

    pub fn accepts(&self, text: &str) -> bool {
        let compile = || Regex::new(&self.source).expect("the schemas' patterns compile");
        let matches = match self.test {
            Some(test) => test(text),
            None => self.regex.get_or_init(compile).is_match(text),
        };
        matches != self.forbids
    }
}

#[derive(Default)]
pub struct Object {
    pub description: Option<&'static str>,
    pub members: Vec<Member>,
    pub keys: Option<Form>,
    /// The form of members that are not named.
    pub values: Option<Form>,
    pub closed: bool,
    pub non_empty: bool,
    pub exactly_one_of: &'static [&'static str],
    pub cases: Vec<Case>,
}

pub struct Member {
    pub name: &'static str,
    pub required: bool,
    pub form: Form,
}

/// What else holds when `member` is present and has one of `values`, or any value if none is given.
pub struct Case {
    pub member: &'static str,
    pub values: &'static [&'static str],
    pub then: Object,
}

impl Object {
    pub fn described(self, description: &'static str) -> Self {
        Self { description: Some(description), ..self }
    }

    pub fn required(mut self, name: &'static str, form: impl Into<Form>) -> Self {
        self.members.push(Member { name, required: true, form: form.into() });
        self
    }

    pub fn optional(mut self, name: &'static str, form: impl Into<Form>) -> Self {
        self.members.push(Member { name, required: false, form: form.into() });
        self
    }

    /// Several optional members of one form.
    pub fn optionals(self, names: &[&'static str], form: impl Fn() -> Form) -> Self {
        names.iter().fold(self, |object, name| object.optional(name, form()))
    }

    pub fn all_optional(mut self) -> Self {
        self.members.iter_mut().for_each(|member| member.required = false);
        self
    }

    pub fn keys(self, form: impl Into<Form>) -> Self {
        Self { keys: Some(form.into()), ..self }
    }

    pub fn closed(self) -> Self {
        Self { closed: true, ..self }
    }

    pub fn when(
        mut self,
        member: &'static str,
        values: &'static [&'static str],
        then: Self,
    ) -> Self {
        self.cases.push(Case { member, values, then });
        self
    }

    /// Requires `names` when `member` has one of `values`.
    pub fn needs(
        self,
        member: &'static str,
        values: &'static [&'static str],
        names: &[&'static str],
    ) -> Self {
        let then = names.iter().fold(object(), |then, name| then.required(name, Form::Any));
        self.when(member, values, then)
    }

    fn schema(&self, tag: Option<(&str, &str)>) -> Value {
        let named = self.members.iter().map(|m| (m.name.to_owned(), m.form.schema()));
        let tagged = tag.map(|(tag, value)| (tag.to_owned(), json!({"const": value})));
        let properties: Map<_, _> = tagged.into_iter().chain(named).collect();
        let required = self.members.iter().filter(|member| member.required).map(|m| m.name);
        let required: Vec<_> = tag.map(|(tag, _)| tag).into_iter().chain(required).collect();
        let one_of = self
            .exactly_one_of
            .iter()
            .map(|name| json!({"required": [name], "properties": {*name: {}}}));
        let cases = self.cases.iter().map(|Case { member, values, then }| {
            let value = if values.is_empty() { json!({}) } else { json!({"enum": values}) };
            let test = json!({"required": [member], "properties": {*member: value}});
            json!({"if": test, "then": then.schema(None)})
        });
        let others = self.values.as_ref().map(Form::schema);
        without_blanks(json!({
            "description": self.description,
            "type": "object",
            "required": required,
            "properties": properties,
            "propertyNames": self.keys.as_ref().map(Form::schema),
            "additionalProperties": if self.closed { Some(false.into()) } else { others },
            "minProperties": self.non_empty.then_some(1),
            "oneOf": one_of.collect::<Vec<_>>(),
            "allOf": cases.collect::<Vec<_>>(),
        }))
    }
}

impl Form {
    pub fn schema(&self) -> Value {
        without_blanks(match self {
            Self::Any => json!({}),
            Self::Null => json!({"type": "null"}),
            Self::Boolean => json!({"type": "boolean"}),
            Self::False => json!({"const": false}),
            Self::Text { least, most } => {
                json!({"type": "string", "minLength": (*least > 0).then_some(least), "maxLength": most})
            }
            Self::Entry(rule) => rule.schema(),
            Self::Pattern(pattern) => {
                let test = json!({"pattern": pattern.source});
                let test = if pattern.forbids { json!({"not": test}) } else { test };
                merged(json!({"description": pattern.meaning, "type": "string"}), test)
            }
            Self::Choice(names) => json!({"type": "string", "enum": names}),
            Self::Integer { least, most } => {
                json!({"type": "integer", "minimum": least, "maximum": most})
            }
            Self::Number(Sign::Any) => json!({"type": "number"}),
            Self::Number(Sign::NotNegative) => json!({"type": "number", "minimum": 0}),
            Self::Number(Sign::Positive) => json!({"type": "number", "exclusiveMinimum": 0}),
            Self::List { item, non_empty } => {
                json!({"type": "array", "minItems": non_empty.then_some(1), "items": item.schema()})
            }
            Self::Object(object) => object.schema(None),
            Self::Either(forms) => json!({"anyOf": Vec::from_iter(forms.iter().map(Self::schema))}),
            Self::Tagged { tag, variants } => {
                let variants = variants.iter().map(|(name, form)| form.schema(Some((tag, name))));
                json!({"anyOf": variants.collect::<Vec<_>>()})
            }
        })
    }
}

pub fn merged(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}

/// Leaves out the keywords that say nothing.
fn without_blanks(mut schema: Value) -> Value {
    if let Value::Object(keywords) = &mut schema {
        keywords.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
    }
    schema
}
