//! A crate's modules and what each imports, read from its source. Test code is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree};

/// From the crate's root, which is the empty one.
pub type ModulePath = Vec<String>;

#[derive(Default)]
struct Module {
    /// The names that its `use` items bring in, with their paths.
    aliases: BTreeMap<String, Vec<String>>,
    /// Every path that it spells.
    paths: Vec<Vec<String>>,
}

#[derive(Default)]
pub struct Crate(BTreeMap<ModulePath, Module>);

impl Crate {
    /// `root` is a `lib.rs` or a `main.rs`.
    pub fn read(root: &Path) -> Self {
        let mut all = Self::default();
        all.add_file(Vec::new(), root, root.parent().unwrap());
        all
    }

    /// Of one text, whose modules are inline.
    pub fn parse(text: &str) -> Self {
        let mut all = Self::default();
        all.add(Vec::new(), &syn::parse_file(text).unwrap().items, Path::new(""));
        all
    }

    /// Each module with each other one that defines something that it uses.
    pub fn imports(&self) -> BTreeSet<(ModulePath, ModulePath)> {
        let of = |(from, module): (&ModulePath, &Module)| {
            let targets = module.paths.iter().filter_map(|path| self.resolve(from, path, 0));
            Vec::from_iter(targets.filter(|to| to != from).map(|to| (from.clone(), to)))
        };
        self.0.iter().flat_map(of).collect()
    }

    pub fn top_level(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter(|path| path.len() == 1).map(|path| path[0].as_str())
    }

    fn add_file(&mut self, path: ModulePath, file: &Path, folder: &Path) {
        let text = std::fs::read_to_string(file).unwrap_or_else(|_| panic!("{}", file.display()));
        self.add(path, &syn::parse_file(&text).unwrap().items, folder);
    }

    fn add(&mut self, path: ModulePath, items: &[Item], folder: &Path) {
        let mut module = Module::default();
        for item in items {
            let tokens = item.to_token_stream();
            match item {
                Item::Mod(syn::ItemMod { attrs, .. }) | Item::Use(syn::ItemUse { attrs, .. })
                    if attrs
                        .iter()
                        .any(|it| it.to_token_stream().to_string().contains("(test)")) => {}
                Item::Mod(child) => {
                    let name = child.ident.to_string();
                    let (inner, folder) =
                        ([&path[..], std::slice::from_ref(&name)].concat(), folder.join(name));
                    let files = [folder.with_extension("rs"), folder.join("mod.rs")];
                    match &child.content {
                        Some((_, items)) => self.add(inner, items, &folder),
                        None => {
                            self.add_file(inner, &files[usize::from(!files[0].exists())], &folder)
                        }
                    }
                }
                Item::Use(item) => module.add_use(Vec::new(), &item.tree),
                _ => module.add_paths(tokens),
            }
        }
        self.0.insert(path, module);
    }

    /// The module that defines what `path` names in `from`. `None` if it is not of this crate.
    fn resolve(&self, from: &ModulePath, path: &[String], depth: usize) -> Option<ModulePath> {
        let mut at = from.clone();
        for (index, name) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(name)].concat();
            match (name.as_str(), self.0[&at].aliases.get(name)) {
                ("crate", _) => at.clear(),
                ("self", _) => {}
                ("super", _) => drop(at.pop()),
                _ if self.0.contains_key(&child) => at = child,
                // A crate that is imported under its own name would lead back here for ever.
                (_, Some(target)) if depth < 16 => {
                    return self.resolve(&at, &[target, &path[index + 1..]].concat(), depth + 1);
                }
                _ => return (index > 0).then_some(at),
            }
        }
        Some(at)
    }
}

impl Module {
    fn add_use(&mut self, mut path: Vec<String>, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree));
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        self.aliases.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        self.paths.push(path);
    }

    /// From tokens, so that those within macros and attributes count too.
    fn add_paths(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Vec::new(), 0);
        for token in tokens.into_iter().map(Some).chain([None]) {
            match &token {
                Some(TokenTree::Punct(mark)) if mark.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                Some(TokenTree::Ident(name)) if colons == 2 => path.push(name.to_string()),
                other => {
                    self.paths
                        .extend(Some(std::mem::take(&mut path)).filter(|path| path.len() > 1));
                    match other {
                        Some(TokenTree::Ident(name)) => path.push(name.to_string()),
                        Some(TokenTree::Group(group)) => self.add_paths(group.stream()),
                        // As in `#[serde(with = "crate::…")]`.
                        Some(TokenTree::Literal(text))
                            if text.to_string().starts_with("\"crate::") =>
                        {
                            self.paths.push(
                                text.to_string()
                                    .trim_matches('"')
                                    .split("::")
                                    .map(Into::into)
                                    .collect(),
                            );
                        }
                        _ => {}
                    }
                }
            }
            colons = 0;
        }
    }
}
