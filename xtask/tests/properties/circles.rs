//! Modules side by side import each other in one direction only, so they can be read in order.
//!
//! A module counts with all that is inside it. It may use what its parents define themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path from the crate's root.
type Route = Vec<String>;

#[derive(Default)]
struct Crate {
    modules: BTreeSet<Route>,
    /// Each path that a module mentions.
    mentions: Vec<(Route, Route)>,
    /// Where each name that a module imports comes from.
    imports: BTreeMap<Route, Route>,
}

fn joined(route: &[String], name: &str) -> Route {
    [route, &[name.to_owned()]].concat()
}

fn tokens_of(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

impl Crate {
    fn read_folder(&mut self, folder: &Path, module: &[String]) {
        for entry in folder.read_dir().unwrap() {
            let path = entry.unwrap().path();
            let inner = match path.file_stem().unwrap().to_str().unwrap() {
                "lib" | "main" | "mod" => module.to_vec(),
                "tests" => continue,
                name => joined(module, name),
            };
            if path.is_dir() {
                self.read_folder(&path, &inner);
            } else if path.extension().is_some_and(|it| it == "rs") {
                self.read_module(&std::fs::read_to_string(path).unwrap(), inner);
            }
        }
    }

    fn read_module(&mut self, text: &str, module: Route) {
        self.scan(&tokens_of(text.parse().unwrap()), &module);
        self.modules.insert(module);
    }

    fn scan(&mut self, mut tokens: &[TokenTree], module: &[String]) {
        while let [first, rest @ ..] = tokens {
            tokens = match (first, rest) {
                (_, [name, TokenTree::Group(body), rest @ ..]) if is(first, "mod") => {
                    if !is(name, "tests") {
                        let inner = joined(module, &name.to_string());
                        self.read_module(&body.stream().to_string(), inner);
                    }
                    rest
                }
                _ if is(first, "use") => self.follow(rest, module.to_vec(), module, true),
                _ if is(first, "crate") || is(first, "super") => {
                    self.follow(tokens, module.to_vec(), module, false)
                }
                (TokenTree::Group(group), _) => {
                    self.scan(&tokens_of(group.stream()), module);
                    rest
                }
                _ => rest,
            };
        }
    }

    /// Notes the path, or the tree of paths, that `tokens` start with, and returns the rest.
    fn follow<'t>(
        &mut self,
        tokens: &'t [TokenTree],
        mut route: Route,
        module: &[String],
        is_import: bool,
    ) -> &'t [TokenTree] {
        let (name, rest) = match tokens {
            [TokenTree::Ident(name), rest @ ..] => (name.to_string(), rest),
            [TokenTree::Group(list), rest @ ..] if list.delimiter() == Delimiter::Brace => {
                for branch in tokens_of(list.stream()).split(|token| is(token, ",")) {
                    self.follow(branch, route.clone(), module, is_import);
                }
                return rest;
            }
            _ => {
                self.mentions.push((module.to_vec(), route));
                return tokens;
            }
        };
        match name.as_str() {
            "crate" => route.clear(),
            "super" => drop(route.pop()),
            "self" => {}
            _ => route.push(name),
        }
        let alias = match rest {
            [a, b, rest @ ..] if is(a, ":") && is(b, ":") => {
                return self.follow(rest, route, module, is_import);
            }
            [word, alias, ..] if is(word, "as") => Some(alias.to_string()),
            _ => route.last().cloned(),
        };
        if let Some(alias) = alias.filter(|_| is_import) {
            self.imports.insert(joined(module, &alias), route.clone());
        }
        self.mentions.push((module.to_vec(), route));
        rest
    }

    /// The module that defines what `route` names, through any re-exports.
    fn home<'r>(&'r self, mut route: &'r [String]) -> &'r [String] {
        let mut seen = BTreeSet::new();
        loop {
            let is_module = |len: &usize| self.modules.contains(&route[..*len]);
            let depth = (1..=route.len()).take_while(is_module).count();
            match route.get(..=depth).and_then(|name| self.imports.get(name)) {
                Some(source) if seen.insert(source) => route = source,
                _ => return &route[..depth],
            }
        }
    }

    /// Each use of a module by a sibling that it leads back to, with an example.
    fn circles(&self) -> Vec<String> {
        let mut uses = BTreeMap::new();
        for (module, route) in &self.mentions {
            let home = self.home(route);
            if let Some(fork) = module.iter().zip(home).position(|(a, b)| a != b) {
                uses.entry((&module[..=fork], &home[..=fork]))
                    .or_insert((module, route));
            }
        }
        let leads_to = |start, end| {
            let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
            while let Some(module) = pending.pop() {
                let next = uses.keys().filter(|(user, _)| *user == module);
                pending.extend(
                    next.map(|&(_, used)| used)
                        .filter(|&used| reached.insert(used)),
                );
            }
            reached.contains(end)
        };
        let circular = uses
            .iter()
            .filter(|&(&(user, used), _)| leads_to(used, user));
        circular
            .map(|(_, (module, route))| format!("{} uses {}", module.join("::"), route.join("::")))
            .collect()
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates");
    let mut found = Vec::new();
    for folder in crates.read_dir().unwrap().map(Result::unwrap) {
        let mut source = Crate::default();
        source.read_folder(&folder.path().join("src"), &[]);
        let name = folder.file_name();
        found.extend(
            source
                .circles()
                .iter()
                .map(|it| format!("{}: {it}", name.display())),
        );
    }
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn a_circle_is_found_through_re_exports_and_inner_modules() {
    let circles = |last: &str| {
        let mut source = Crate::default();
        let text = format!(
            "pub use a::inner::First as One;
             mod a {{ pub mod inner {{ use crate::{{b::Second, d}}; pub struct First; }} }}
             mod b {{ pub struct Second(super::c::Third); }}
             mod c {{ pub(crate) struct Third({last}); }}
             mod d {{ use std::a; }}"
        );
        source.read_module(&text, Vec::new());
        source.circles()
    };
    assert_eq!(circles("u8"), [""; 0]);
    assert_eq!(
        circles("crate::One"),
        ["a::inner uses b::Second", "b uses c::Third", "c uses One"]
    );
}
