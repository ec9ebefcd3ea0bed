//! A schema's JSON as a list of nodes, which refer to each other by their places in it.

use std::collections::HashMap;

use rowfeed_model::{Flaw, excerpt};
use serde_json::Value as Json;

use crate::logical::Logical;

pub struct Schema {
    pub(super) nodes: Vec<Node>,
    pub(super) root: usize,
}

pub(super) struct Node {
    pub kind: Kind,
    pub logical: Option<Logical>,
}

pub(super) enum Kind {
    Null,
    Boolean,
    /// `int` and `long`, which are written alike.
    Integer,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<(String, usize)>),
}

impl Schema {
    /// The last text is the schema. Those before it define names that it uses.
    pub fn parse(texts: &[String]) -> Result<Self, Flaw> {
        let (mut parser, mut root) = (Parser::default(), None);
        for text in texts {
            let json = serde_json::from_str(text).map_err(|_| {
                Flaw::new(format!("{:?} is not an Avro schema", excerpt(text.trim())))
            })?;
            root = Some(parser.node(&json, "")?);
        }
        Ok(Self { nodes: parser.nodes, root: root.ok_or_else(|| Flaw::new("it is empty"))? })
    }
}

#[derive(Default)]
struct Parser {
    nodes: Vec<Node>,
    /// By their full names.
    named: HashMap<String, usize>,
}

impl Parser {
    fn node(&mut self, json: &Json, namespace: &str) -> Result<usize, Flaw> {
        if let Json::Array(branches) = json {
            let branches = branches.iter().map(|branch| self.node(branch, namespace));
            let kind = Kind::Union(branches.collect::<Result<_, _>>()?);
            return Ok(self.push(kind, json));
        }
        let lacks = |what| Flaw::new(format!("{} lacks its {what}", excerpt(&json.to_string())));
        let name = match json.get("type").unwrap_or(json) {
            Json::String(name) => name.as_str(),
            nested if json.get("type").is_some() => return self.node(nested, namespace),
            _ => return Err(lacks("type")),
        };
        let list = |name| json[name].as_array().ok_or_else(|| lacks(name));
        let kind = match name {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" | "long" => Kind::Integer,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::String,
            "array" if json.is_object() => Kind::Array(self.node(&json["items"], namespace)?),
            "map" if json.is_object() => Kind::Map(self.node(&json["values"], namespace)?),
            "fixed" | "enum" | "record" | "error" if json.is_object() => {
                // A record may hold itself, so its name comes first.
                let own = json["name"].as_str().ok_or_else(|| lacks("name"))?;
                let full = full_name(own, json["namespace"].as_str().unwrap_or(namespace));
                let node = self.push(Kind::Null, json);
                self.named.insert(full.clone(), node);
                let namespace = full.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                self.nodes[node].kind = match name {
                    "fixed" => {
                        Kind::Fixed(json["size"].as_u64().ok_or_else(|| lacks("size"))? as _)
                    }
                    "enum" => {
                        let symbols = list("symbols")?.iter().map(|it| Some(it.as_str()?.into()));
                        Kind::Enum(symbols.collect::<Option<_>>().ok_or_else(|| lacks("symbols"))?)
                    }
                    _ => {
                        let fields = list("fields")?.iter().map(|field| {
                            let name =
                                field["name"].as_str().ok_or_else(|| lacks("field names"))?;
                            Ok((name.to_owned(), self.node(&field["type"], namespace)?))
                        });
                        Kind::Record(fields.collect::<Result<_, Flaw>>()?)
                    }
                };
                return Ok(node);
            }
            _ => {
                let known = self.named.get(&full_name(name, namespace)).or(self.named.get(name));
                let undefined =
                    || Flaw::new(format!("the type {:?} is not defined", excerpt(name)));
                return known.copied().ok_or_else(undefined);
            }
        };
        Ok(self.push(kind, json))
    }

    fn push(&mut self, kind: Kind, json: &Json) -> usize {
        self.nodes.push(Node { kind, logical: Logical::of_avro(json) });
        self.nodes.len() - 1
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}
