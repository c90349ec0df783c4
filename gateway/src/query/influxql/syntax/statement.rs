//! Statements and their clauses.

use jiff::tz::TimeZone;
use serde_json::Map;

use super::expression::Parser;
use super::scanner::{Parsed, SyntaxError};
use super::tree::{Expr, Fill, Listing, Measurement, Select, Show, Source, Statement, Window};
use crate::base::limits::{INFLUXQL_STATEMENTS_MAX, INFLUXQL_TEXT_BYTES_MAX};
use crate::query::series::Pattern;

/// The first words of InfluxDB's statements that are not supported.
const OTHERS: [&str; 10] =
    ["ALTER", "CREATE", "DELETE", "DROP", "EXPLAIN", "GRANT", "INSERT", "KILL", "REVOKE", "SET"];
const LISTINGS: &str =
    "DATABASES, RETENTION POLICIES, MEASUREMENTS, FIELD KEYS, TAG KEYS, TAG VALUES, SERIES";

/// `parameters` is a JSON object, with the value of each `$name`.
pub fn parse(text: &str, parameters: Option<&str>) -> Parsed<Vec<Statement>> {
    if text.len().max(parameters.map_or(0, str::len)) > INFLUXQL_TEXT_BYTES_MAX {
        return Err(SyntaxError(format!(
            "it is over the limit of {INFLUXQL_TEXT_BYTES_MAX} bytes"
        )));
    }
    let parameters: Map<_, _> = serde_json::from_str(parameters.unwrap_or("{}"))
        .map_err(|error| SyntaxError(format!("params is not a JSON object: {error}")))?;
    let (mut parser, mut statements) = (Parser::new(text, &parameters), Vec::new());
    loop {
        while parser.scanner.eat(";") {}
        if parser.scanner.ahead().is_empty() {
            return Ok(statements);
        }
        if statements.len() == INFLUXQL_STATEMENTS_MAX {
            let cause = format!("the request has more than {INFLUXQL_STATEMENTS_MAX} statements");
            return Err(parser.scanner.error(cause));
        }
        statements.push(parser.statement()?);
        if !parser.scanner.ahead().is_empty() {
            parser.scanner.expect(";")?;
        }
    }
}

impl Parser<'_> {
    fn statement(&mut self) -> Parsed<Statement> {
        if self.scanner.eat_words("SELECT") {
            Ok(Statement::Select(self.select()?.into()))
        } else if self.scanner.eat_words("SHOW") {
            Ok(Statement::Show(self.show()?.into()))
        } else if self.scanner.eat_words("CREATE DATABASE") {
            self.create_database().map(|()| Statement::CreateDatabase)
        } else if let Some(verb) = OTHERS.iter().find(|verb| self.scanner.eat_words(verb)) {
            let object: String = self.scanner.word().chars().take(20).collect();
            let what = format!("{verb} {}", object.to_ascii_uppercase());
            Err(self.scanner.error(format_args!(
                "{} is not supported, only SELECT, SHOW and CREATE DATABASE,",
                what.trim_end()
            )))
        } else {
            Err(self.scanner.unexpected("SELECT, SHOW, CREATE DATABASE"))
        }
    }

    fn create_database(&mut self) -> Parsed<()> {
        self.scanner.eat_words("IF NOT EXISTS");
        self.name()?;
        if self.scanner.eat_words("WITH") {
            let options = ["DURATION", "REPLICATION", "SHARD DURATION", "NAME"];
            while options.iter().any(|option| self.scanner.eat_words(option)) {
                self.expression()?;
            }
        }
        Ok(())
    }

    fn select(&mut self) -> Parsed<Select> {
        let fields = self.list(|parser| {
            let expression = parser.expression()?;
            Ok((expression, parser.after("AS", Self::name)?))
        })?;
        if self.scanner.eat_words("INTO") {
            return Err(self
                .scanner
                .error("SELECT INTO is not supported, since queries only read,"));
        }
        self.scanner.expect_words("FROM")?;
        Ok(Select {
            fields,
            sources: self.list(Self::source)?,
            condition: self.after("WHERE", Self::expression)?,
            group_by: self
                .after("GROUP BY", |parser| parser.list(Self::expression))?
                .unwrap_or_default(),
            fill: self.after("FILL", Self::fill)?.unwrap_or(Fill::Null),
            is_descending: self.after("ORDER BY", Self::order)?,
            rows: self.window("LIMIT", "OFFSET")?,
            series: self.window("SLIMIT", "SOFFSET")?,
            zone: self.after("TZ", Self::zone)?,
        })
    }

    fn show(&mut self) -> Parsed<Show> {
        let mut words = LISTINGS.split(", ").zip([
            Listing::Databases,
            Listing::RetentionPolicies,
            Listing::Measurements,
            Listing::FieldKeys,
            Listing::TagKeys,
            Listing::TagValues(Pattern::one_of(Vec::new()), true),
            Listing::Series,
        ]);
        let Some((name, mut listing)) = words.find(|(name, _)| self.scanner.eat_words(name)) else {
            return Err(self.scanner.unexpected(LISTINGS));
        };
        if self.scanner.eat_words("CARDINALITY") || self.scanner.eat_words("EXACT") {
            return Err(self
                .scanner
                .error(format_args!("SHOW {name} CARDINALITY is not supported")));
        }
        let (measurements, all) = (Vec::new(), Window::ALL);
        let database = self.after("ON", Self::name)?;
        if !listing.is_of_series() {
            let condition = None;
            return Ok(Show { listing, database, measurements, condition, rows: all, series: all });
        }
        let measurements = if self.scanner.eat_words("WITH MEASUREMENT") {
            if !self.scanner.eat("=~") {
                self.scanner.expect("=")?;
            }
            vec![self.measurement()?]
        } else {
            self.after("FROM", |parser| parser.list(Self::measurement))?.unwrap_or(measurements)
        };
        if let Listing::TagValues(..) = listing {
            listing = self.keys()?;
        }
        Ok(Show {
            condition: match listing {
                Listing::FieldKeys => None,
                _ => self.after("WHERE", Self::expression)?,
            },
            listing,
            database,
            measurements,
            rows: self.window("LIMIT", "OFFSET")?,
            series: self.window("SLIMIT", "SOFFSET")?,
        })
    }

    fn keys(&mut self) -> Parsed<Listing> {
        self.scanner.expect_words("WITH KEY")?;
        let key = |parser: &mut Self| {
            let name = parser.name()?;
            let _ = parser.scanner.eat("::") && parser.scanner.eat_words("tag");
            Ok(name)
        };
        if self.scanner.eat_words("IN") {
            self.scanner.expect("(")?;
            let keys = Pattern::one_of(self.list(key)?);
            return self.scanner.expect(")").map(|()| Listing::TagValues(keys, true));
        }
        let found = ["=~", "!~", "=", "!=", "<>"].into_iter().find(|one| self.scanner.eat(one));
        let operator = found.ok_or_else(|| self.scanner.unexpected("IN, =, !=, =~, !~"))?;
        let keys =
            if operator.ends_with('~') { self.regex()? } else { Pattern::one_of(vec![key(self)?]) };
        Ok(Listing::TagValues(keys, operator.starts_with('=')))
    }

    /// What follows `words`, if they come next.
    fn after<T>(
        &mut self,
        words: &str,
        parse: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.scanner.eat_words(words).then(|| parse(self)).transpose()
    }

    fn source(&mut self) -> Parsed<Source> {
        if !self.scanner.eat("(") {
            return self.measurement().map(Source::Measurement);
        }
        self.scanner.expect_words("SELECT")?;
        let inner = self.nested(Self::select)?;
        self.scanner.expect(")").map(|()| Source::Subquery(inner))
    }

    /// `database.policy.name`, of which the name is enough.
    fn measurement(&mut self) -> Parsed<Measurement> {
        let mut before = Vec::new();
        let name = loop {
            if before.len() == 1 && self.scanner.eat(".") {
                before.push(String::new());
            }
            match self.name_or_regex()? {
                Ok(name) if before.len() < 2 && self.scanner.eat(".") => before.push(name),
                Ok(name) => break Pattern::one_of(vec![name]),
                Err(pattern) => break pattern,
            }
        };
        let mut given = || before.pop().filter(|name| !name.is_empty());
        Ok(Measurement { policy: given(), database: given(), name })
    }

    fn fill(&mut self) -> Parsed<Fill> {
        self.scanner.expect("(")?;
        let fill = match self.expression()? {
            Expr::Literal(number) if number.float().is_some() => Some(Fill::Number(number)),
            Expr::Name(word, _) => match word.to_ascii_lowercase().as_str() {
                "null" => Some(Fill::Null),
                "none" => Some(Fill::None),
                "previous" => Some(Fill::Previous),
                "linear" => Some(Fill::Linear),
                _ => None,
            },
            _ => None,
        };
        let cause = "fill() takes null, none, previous, linear or a number";
        let fill = fill.ok_or_else(|| self.scanner.error(cause))?;
        self.scanner.expect(")").map(|()| fill)
    }

    fn order(&mut self) -> Parsed<bool> {
        let is_named =
            !["ASC", "DESC"].iter().any(|one| self.scanner.word().eq_ignore_ascii_case(one));
        if is_named && !self.scanner.name()?.eq_ignore_ascii_case("time") {
            return Err(self.scanner.error("only ORDER BY time is supported"));
        }
        Ok(!self.scanner.eat_words("ASC") && self.scanner.eat_words("DESC"))
    }

    fn window(&mut self, limit: &str, offset: &str) -> Parsed<Window> {
        let limit = self.after(limit, Self::count)?.filter(|&limit| limit > 0);
        let offset = self.after(offset, Self::count)?.unwrap_or(0);
        Ok(Window { offset, limit: limit.unwrap_or(usize::MAX) })
    }

    fn zone(&mut self) -> Parsed<TimeZone> {
        self.scanner.expect("(")?;
        let name = self.scanner.quoted('\'')?.ok_or_else(|| self.scanner.unexpected("string"))?;
        let unknown = |_| self.scanner.error(format_args!("unable to find time zone {name:.60}"));
        let zone = TimeZone::get(&name).map_err(unknown)?;
        self.scanner.expect(")").map(|()| zone)
    }
}
