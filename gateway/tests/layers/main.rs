//! Imports point one way, in every crate. `docs/architecture.md` has the map.

mod modules;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use modules::{Crate, ModulePath};

/// A layer imports only from those before it, and these crates have no other top-level module.
const LAYERS: [(&str, &[&str]); 2] = [
    (
        "gateway",
        &[
            "base", "decode", "store", "backup", "ingest", "query", "alerts", "net", "server",
            "cli", "fuzz",
        ],
    ),
    ("gateway/engine", &["model", "aggregate", "api", "embedded", "hbase", "migrate"]),
];

fn wrong_ways(source: &Crate, layers: &[&str]) -> Vec<String> {
    let rank = |name: &str| layers.iter().position(|layer| *layer == name);
    let strays = source.top_level().filter(|name| rank(name).is_none());
    let upward = source.imports().into_iter().filter(|(from, to)| {
        from.first().zip(to.first()).is_some_and(|(from, to)| rank(from) < rank(to))
    });
    let upward = upward.map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")));
    strays.map(|name| format!("{name} is no layer")).chain(upward).collect()
}

/// The imports that lie on a circle among the children of some module, which counts as one of them itself.
fn circles(source: &Crate) -> Vec<String> {
    let mut edges = BTreeMap::<ModulePath, BTreeMap<ModulePath, String>>::new();
    for (from, to) in source.imports() {
        let shared = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
        let example = format!("{} imports {}", from.join("::"), to.join("::"));
        let [from, to] = [from, to].map(|mut path| {
            path.resize(shared + 1, "self".into());
            path
        });
        edges.entry(from).or_default().entry(to).or_insert(example);
    }
    let leads = |from: &ModulePath, to: &ModulePath| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(at) = next.pop() {
            next.extend(
                edges.get(at).into_iter().flat_map(BTreeMap::keys).filter(|it| seen.insert(*it)),
            );
        }
        seen.contains(to)
    };
    let all = edges.iter().flat_map(|(from, targets)| targets.iter().map(move |edge| (from, edge)));
    all.filter(|(from, (to, _))| leads(to, from))
        .map(|(_, (_, text))| format!("in a circle: {text}"))
        .collect()
}

#[test]
fn no_import_points_the_wrong_way_or_closes_a_circle() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let manifest: toml::Table =
        std::fs::read_to_string(workspace.join("Cargo.toml")).unwrap().parse().unwrap();
    let mut faults = Vec::new();
    for member in
        manifest["workspace"]["members"].as_array().unwrap().iter().flat_map(|it| it.as_str())
    {
        for root in ["src/lib.rs", "src/main.rs"] {
            let file = workspace.join(member).join(root);
            if file.exists() {
                let source = Crate::read(&file);
                let layers = LAYERS.iter().filter(|(name, _)| *name == member);
                let found = layers
                    .flat_map(|(_, layers)| wrong_ways(&source, layers))
                    .chain(circles(&source));
                faults.extend(found.map(|fault| format!("{member}: {fault}")));
            }
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn the_check_sees_imports_however_they_are_spelled() {
    for import in [
        "use crate::high::{self, Thing};",
        "use super::Exported;",
        "fn f() { format!(\"{}\", crate::high::Thing); }",
        "#[serde(with = \"crate::high\")] struct S;",
    ] {
        let source = Crate::parse(&format!(
            "pub use high::Thing as Exported; mod low {{ {import} }} mod high {{ use crate::low::*; }}"
        ));
        assert_eq!(wrong_ways(&source, &["low", "high"]), ["low imports high"], "{import}");
        assert_eq!(circles(&source).len(), 2, "{import}");
    }
    let nested = "mod a { struct S; use self::b::T; mod b { use super::S; } #[cfg(test)] mod tests { use super::*; } }";
    assert_eq!(
        circles(&Crate::parse(nested)),
        ["in a circle: a::b imports a", "in a circle: a imports a::b"]
    );
}
