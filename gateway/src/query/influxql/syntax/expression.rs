//! Expressions, and the parameters that are bound in them.

use serde_json::{Map, Value as Json};

use super::scanner::{Numeral, Parsed, Scanner, duration};
use super::tree::{Cast, Expr, Operator};
use crate::base::limits::{
    INFLUXQL_DEPTH_MAX, INFLUXQL_NAME_BYTES_MAX, INFLUXQL_TEXT_BYTES_MAX, REGEXES_MAX,
};
use crate::query::influxql::value::Value;
use crate::query::series::Pattern;

/// Longer ones come first.
const OPERATORS: [(&str, Operator); 17] = [
    ("=~", Operator::Matches),
    ("!~", Operator::Mismatches),
    ("!=", Operator::Unequal),
    ("<>", Operator::Unequal),
    ("<=", Operator::AtMost),
    (">=", Operator::AtLeast),
    ("=", Operator::Equal),
    ("<", Operator::Less),
    (">", Operator::Greater),
    ("+", Operator::Add),
    ("-", Operator::Subtract),
    ("|", Operator::Or),
    ("^", Operator::Xor),
    ("*", Operator::Multiply),
    ("/", Operator::Divide),
    ("%", Operator::Remainder),
    ("&", Operator::And),
];
const CASTS: [(&str, Cast); 7] = [
    ("tag", Cast::Tag),
    ("field", Cast::Field),
    ("float", Cast::Float),
    ("integer", Cast::Integer),
    ("unsigned", Cast::Integer),
    ("string", Cast::Text),
    ("boolean", Cast::Boolean),
];

pub struct Parser<'a> {
    pub scanner: Scanner<'a>,
    parameters: &'a Map<String, Json>,
    /// How many levels are open.
    depth: usize,
    regexes: usize,
    /// What parameters have added to the text.
    bound_bytes: usize,
}

/// With the number of its levels.
type Tree = (Expr, usize);

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, parameters: &'a Map<String, Json>) -> Self {
        Self { scanner: Scanner::new(text), parameters, depth: 0, regexes: 0, bound_bytes: 0 }
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        self.check_depth(0)?;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn check_depth(&mut self, levels: usize) -> Parsed<usize> {
        if self.depth + levels > INFLUXQL_DEPTH_MAX {
            let cause = format!("the statement nests more than {INFLUXQL_DEPTH_MAX} levels");
            return Err(self.scanner.error(cause));
        }
        Ok(levels)
    }

    /// One or more, with commas between them.
    pub fn list<T>(&mut self, mut parse: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![parse(self)?];
        while self.scanner.eat(",") {
            items.push(parse(self)?);
        }
        Ok(items)
    }

    pub fn expression(&mut self) -> Parsed<Expr> {
        Ok(self.any()?.0)
    }

    fn any(&mut self) -> Parsed<Tree> {
        self.chain("OR", Expr::Any, |parser| {
            parser.chain("AND", Expr::All, |parser| parser.binary(0))
        })
    }

    /// However long, it is one level.
    fn chain(
        &mut self,
        word: &str,
        join: fn(Vec<Expr>) -> Expr,
        parse: impl Fn(&mut Self) -> Parsed<Tree>,
    ) -> Parsed<Tree> {
        let (first, mut levels) = parse(self)?;
        let mut parts = vec![first];
        while self.scanner.eat_words(word) {
            let (part, its_levels) = parse(self)?;
            levels = levels.max(its_levels);
            parts.push(part);
        }
        if parts.len() == 1 {
            return Ok((parts.remove(0), levels));
        }
        Ok((join(parts), self.check_depth(levels + 1)?))
    }

    /// Takes the operators that have at least this precedence.
    fn binary(&mut self, precedence: u8) -> Parsed<Tree> {
        let (mut left, mut levels) = self.operand()?;
        loop {
            let ahead = self.scanner.ahead();
            let found = OPERATORS.iter().find(|(symbol, _)| ahead.starts_with(symbol));
            let Some(&(symbol, operator)) = found.filter(|one| one.1.precedence() >= precedence)
            else {
                return Ok((left, levels));
            };
            self.scanner.eat(symbol);
            let (right, its_levels) = match operator {
                Operator::Matches | Operator::Mismatches => (Expr::Pattern(self.regex()?), 0),
                _ => self.binary(operator.precedence() + 1)?,
            };
            levels = self.check_depth(levels.max(its_levels) + 1)?;
            left = Expr::Binary(operator, left.into(), right.into());
        }
    }

    fn operand(&mut self) -> Parsed<Tree> {
        if self.scanner.eat("(") {
            let inner = self.nested(Self::any)?;
            return self.scanner.expect(")").map(|()| inner);
        }
        if self.scanner.eat("+") {
            return self.nested(Self::operand);
        }
        if self.scanner.eat("-") {
            return Ok(match self.nested(Self::operand)? {
                (Expr::Duration(nanos), _) => (Expr::Duration(-nanos), 0),
                (Expr::Literal(value), _) if let Some(float) = value.float() => {
                    let whole = value.whole().map(|whole| Value::from_whole(-whole));
                    (Expr::Literal(whole.unwrap_or(Value::Float(-float))), 0)
                }
                (other, levels) => {
                    let minus_one = Expr::Literal(Value::Float(-1.0)).into();
                    (Expr::Binary(Operator::Multiply, minus_one, other.into()), levels + 1)
                }
            });
        }
        if let Some(literal) = self.literal()? {
            return Ok((literal, 0));
        }
        if self.scanner.eat_words("DISTINCT") {
            let (argument, levels) = self.nested(Self::operand)?;
            return Ok((Expr::Call("distinct".into(), vec![argument]), levels + 1));
        }
        let mut name = self.scanner.name()?;
        if self.scanner.eat("(") {
            let mut arguments = Vec::new();
            if !self.scanner.eat(")") {
                arguments = self.nested(|parser| parser.list(Self::any))?;
                self.scanner.expect(")")?;
            }
            let levels = arguments.iter().map(|(_, levels)| levels + 1).max().unwrap_or(0);
            let arguments = arguments.into_iter().map(|(argument, _)| argument).collect();
            return Ok((Expr::Call(name.to_ascii_lowercase(), arguments), levels));
        }
        while name.len() <= INFLUXQL_NAME_BYTES_MAX && self.scanner.eat(".") {
            name = format!("{name}.{}", self.scanner.name()?);
        }
        Ok((Expr::Name(name, self.cast()?), 0))
    }

    fn literal(&mut self) -> Parsed<Option<Expr>> {
        Ok(Some(if let Some(bound) = self.bound()? {
            bound
        } else if self.scanner.eat("*") {
            Expr::Wildcard(self.cast()?)
        } else if let Some(text) = self.scanner.quoted('/')? {
            Expr::Pattern(self.compile(&text)?)
        } else if let Some(text) = self.scanner.quoted('\'')? {
            Expr::Literal(text.as_str().into())
        } else if let Some(truth) = [true, false]
            .into_iter()
            .find(|one| self.scanner.eat_words(if *one { "TRUE" } else { "FALSE" }))
        {
            Expr::Literal(Value::Bool(truth))
        } else {
            match self.scanner.numeral()? {
                Some(Numeral::Number(number)) => Expr::Literal(number),
                Some(Numeral::Duration(nanos)) => Expr::Duration(nanos),
                None => return Ok(None),
            }
        }))
    }

    fn cast(&mut self) -> Parsed<Cast> {
        if !self.scanner.eat("::") {
            return Ok(Cast::None);
        }
        let cast = CASTS.iter().find(|(word, _)| self.scanner.eat_words(word)).map(|one| one.1);
        cast.ok_or_else(|| self.scanner.unexpected("float, integer, string, boolean, field, tag"))
    }

    pub fn regex(&mut self) -> Parsed<Pattern> {
        match self.literal()? {
            Some(Expr::Pattern(pattern)) => Ok(pattern),
            _ => Err(self.scanner.unexpected("regex")),
        }
    }

    /// A name, which may be bound.
    pub fn name(&mut self) -> Parsed<String> {
        match self.bound()? {
            Some(Expr::Name(name, _)) => Ok(name),
            Some(_) => Err(self.scanner.error("the parameter must be {\"identifier\": …}")),
            None => self.scanner.name(),
        }
    }

    /// A name, or else a regular expression.
    pub fn name_or_regex(&mut self) -> Parsed<Result<String, Pattern>> {
        match self.literal()? {
            Some(Expr::Pattern(pattern)) => Ok(Err(pattern)),
            Some(Expr::Name(name, _)) => Ok(Ok(name)),
            Some(_) => Err(self.scanner.error("found a literal, expected identifier or regex")),
            None => self.scanner.name().map(Ok),
        }
    }

    /// Of `LIMIT` and its like.
    pub fn count(&mut self) -> Parsed<usize> {
        match self.literal()? {
            Some(Expr::Literal(value)) if let Some(whole @ 0..) = value.whole() => {
                Ok(whole.try_into().unwrap_or(usize::MAX))
            }
            _ => Err(self.scanner.unexpected("integer")),
        }
    }

    fn compile(&mut self, text: &str) -> Parsed<Pattern> {
        let pattern = Pattern::new(text).map_err(|error| self.scanner.error(error))?;
        self.regexes += usize::from(matches!(pattern, Pattern::Regex(_)));
        if self.regexes > REGEXES_MAX {
            let cause = format!("the request has more than {REGEXES_MAX} regular expressions");
            return Err(self.scanner.error(cause));
        }
        Ok(pattern)
    }

    /// A parameter is always one literal or name, whatever its text holds.
    fn bound(&mut self) -> Parsed<Option<Expr>> {
        let Some(name) = self.scanner.parameter()? else { return Ok(None) };
        let Some(given) = self.parameters.get(&name) else {
            return Err(self.scanner.error(format_args!("missing parameter: {name}")));
        };
        let typed = given.as_object().filter(|typed| typed.len() == 1);
        let typed = typed.and_then(|typed| typed.iter().next());
        let (kind, value) = typed.map_or(("", given), |(kind, value)| (kind.as_str(), value));
        self.bound_bytes += value.as_str().map_or(0, str::len);
        if self.bound_bytes > INFLUXQL_TEXT_BYTES_MAX {
            let cause = format!("the parameters add more than {INFLUXQL_TEXT_BYTES_MAX} bytes");
            return Err(self.scanner.error(cause));
        }
        let bound = match (kind, value) {
            ("" | "string", Json::String(text)) => Some(Expr::Literal(text.as_str().into())),
            ("" | "boolean", Json::Bool(truth)) => Some(Expr::Literal(Value::Bool(*truth))),
            ("" | "float" | "number" | "int" | "integer", Json::Number(number)) => {
                let whole = number.as_i128().map(Value::from_whole);
                whole.or(number.as_f64().map(Value::Float)).map(Expr::Literal)
            }
            ("ident" | "identifier", Json::String(text))
                if text.len() <= INFLUXQL_NAME_BYTES_MAX =>
            {
                Some(Expr::Name(text.clone(), self.cast()?))
            }
            ("regex", Json::String(text)) => Some(Expr::Pattern(self.compile(text)?)),
            ("duration", Json::String(text)) => duration(text).map(Expr::Duration),
            ("duration", Json::Number(nanos)) => {
                nanos.as_i64().filter(|&nanos| nanos > i64::MIN).map(Expr::Duration)
            }
            _ => None,
        };
        let unfit = || self.scanner.error(format_args!("unable to bind parameter: {name}"));
        bound.map(Some).ok_or_else(unfit)
    }
}
