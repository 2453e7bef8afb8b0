//! AKS's fields and their rules. The CRD schemas, the diff, validation, `import` and the field reference all come
//! from `fields.tsv`, so a new field is one row there.
//!
//! | Column | Meaning |
//! |---|---|
//! | `path` | As in ARM's body. `*` is any key of a map and `[]` an item of a list. |
//! | `type` | A [`Type`]. |
//! | `compare` | A [`Compare`]; `-` is exact, and for an enum any letter case. |
//! | `absent` | What it means when Azure does not return the field: an [`Absent`]. |
//! | `impact` | A [`Rule`]. |
//! | `apiVersion` | `preview` if only a preview api-version can change the field. |

mod compare;
mod network;
mod rules;
mod schema;

use std::{collections::BTreeMap, sync::LazyLock};

pub use compare::{Compare, range, taint_key};
pub use rules::{Edit, Effect, Rule, has_managed_identity, scale_entries};
pub use schema::fields_of;
use serde_json::Value;

use crate::api::Kind;

#[derive(Debug)]
pub struct Field {
    pub kind: Kind,
    pub path: &'static str,
    /// The type as the catalog spells it.
    pub type_name: &'static str,
    pub value_type: Type,
    pub compare: Compare,
    pub absent: Absent,
    pub rule: Rule,
    pub needs_preview: bool,
    pub description: &'static str,
}

#[derive(Debug, PartialEq)]
pub enum Type {
    Any,
    String,
    Integer,
    Number,
    Boolean,
    Enum(Vec<&'static str>),
    Object,
    List(Box<Type>),
    Map(Box<Type>),
}

#[derive(Debug, PartialEq)]
pub enum Absent {
    /// `-`: the same as `false`, 0, `""` or `[]`.
    Blank,
    /// `!`: a default of the node's own, so even `false` or 0 differs from it.
    Unset,
    /// `?`: Azure picks a value and reports it. 0 or `""` leaves the choice to Azure, and no report proves nothing.
    Chosen,
    /// Any other cell: that value.
    Is(Value),
}

/// A place in a resource's body.
#[derive(Debug, Default)]
pub struct Node {
    pub field: Option<&'static Field>,
    pub children: BTreeMap<&'static str, Node>,
    /// What any key of a map holds.
    pub any_key: Option<Box<Node>>,
    /// What an item of a list of objects holds.
    pub item: Option<Box<Node>>,
}

impl Node {
    pub fn child(&self, key: &str) -> Option<&Node> {
        self.children.get(key).or(self.any_key.as_deref())
    }

    /// The children that a manifest may set.
    pub fn declarable(&self) -> impl Iterator<Item = (&'static str, &Node)> {
        let declarable = |node: &Node| match node.field {
            Some(field) => !matches!(field.rule, Rule::ReadOnly | Rule::Secret),
            None => true,
        };
        self.children.iter().map(|(key, node)| (*key, node)).filter(move |(_, node)| declarable(node))
    }

    fn descend(&mut self, segment: &'static str) -> &mut Node {
        match segment.strip_suffix("[]") {
            Some(list) => self.descend(list).item.get_or_insert_default(),
            None if segment == "*" => self.any_key.get_or_insert_default(),
            None => self.children.entry(segment).or_default(),
        }
    }
}

static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let rows = include_str!("fields.tsv").lines().skip(1);
    rows.map(|row| parse_row(row).unwrap_or_else(|| panic!("bad row in the field catalog: {row}"))).collect()
});

static ROOTS: LazyLock<BTreeMap<Kind, Node>> = LazyLock::new(|| {
    let mut roots = BTreeMap::<Kind, Node>::new();
    for field in FIELDS.iter() {
        field.path.split('.').fold(roots.entry(field.kind).or_default(), Node::descend).field = Some(field);
    }
    roots
});

/// The rows of `kind`, in the catalog's order.
pub fn fields(kind: Kind) -> impl Iterator<Item = &'static Field> {
    FIELDS.iter().filter(move |field| field.kind == kind)
}

/// The rows of `kind` whose entries are removed once the spec no longer declares them.
pub fn remembered_fields(kind: Kind) -> impl Iterator<Item = &'static Field> {
    static REMEMBERED: LazyLock<Vec<&Field>> =
        LazyLock::new(|| FIELDS.iter().filter(|field| field.compare.is_remembered()).collect());
    REMEMBERED.iter().copied().filter(move |field| field.kind == kind)
}

/// The body of a resource of `kind`.
pub fn root(kind: Kind) -> &'static Node {
    &ROOTS[&kind]
}

fn parse_row(row: &'static str) -> Option<Field> {
    let [kind, path, type_name, compare, absent, rule, api_version, description] =
        row.split('\t').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let value_type = parse_type(type_name)?;
    let is_enum = type_name.contains("enum(");
    Some(Field {
        kind: match kind {
            "cluster" => Kind::Cluster,
            "pool" => Kind::Pool,
            "maintenance" => Kind::Maintenance,
            "trustedAccess" => Kind::TrustedAccess,
            "namespace" => Kind::Namespace,
            "extension" => Kind::Extension,
            _ => return None,
        },
        path,
        type_name,
        value_type,
        compare: match (compare, enclosed(compare, "key(", ')')) {
            (_, Some(keys)) => Compare::Keyed(keys.split(',').collect()),
            ("-", _) if is_enum => Compare::Fold,
            ("-", _) => Compare::Exact,
            (name, _) => name.parse().ok()?,
        },
        absent: match absent {
            "-" => Absent::Blank,
            "!" => Absent::Unset,
            "?" => Absent::Chosen,
            value => Absent::Is(serde_json::from_str(value).unwrap_or_else(|_| value.into())),
        },
        rule: rule.parse().ok()?,
        needs_preview: api_version == "preview",
        description,
    })
}

fn parse_type(text: &'static str) -> Option<Type> {
    let inner = |open| enclosed(text, open, '>').and_then(parse_type).map(Box::new);
    match text {
        "any" => Some(Type::Any),
        "string" => Some(Type::String),
        "integer" => Some(Type::Integer),
        "number" => Some(Type::Number),
        "boolean" => Some(Type::Boolean),
        "object" => Some(Type::Object),
        _ => enclosed(text, "enum(", ')')
            .map(|values| Type::Enum(values.split('|').collect()))
            .or_else(|| inner("list<").map(Type::List))
            .or_else(|| inner("map<").map(Type::Map)),
    }
}

fn enclosed(text: &'static str, open: &str, close: char) -> Option<&'static str> {
    text.strip_prefix(open)?.strip_suffix(close)
}
