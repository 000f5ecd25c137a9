//! Parses the expressions that SymPy and Python print.

use super::algebra::{Number, Op};
use crate::error::quoted;
use crate::limits::{MAX_EXPRESSION_BYTES, MAX_EXPRESSION_NESTING};

#[derive(Clone, Debug, PartialEq)]
pub enum Expr<'a> {
    Number(Number),
    Name(&'a str),
    Sum(Vec<Expr<'a>>),
    Product(Vec<Expr<'a>>),
    Apply(Op, Vec<Expr<'a>>),
    All(Vec<Expr<'a>>),
    /// Data that is read, or a function that is not known.
    Opaque(&'a str),
}

type Parsed<'a> = Result<Expr<'a>, String>;

/// The infix operators and how tightly they bind. Of two that start alike, the longer is first.
#[rustfmt::skip]
const INFIX: [(&str, u8); 20] = [
    ("**", 10), ("//", 8), ("<<", 6), (">>", 6), ("<=", 4), (">=", 4), ("==", 4), ("!=", 4), ("<", 4), (">", 4),
    ("*", 8), ("/", 8), ("%", 8), ("+", 7), ("-", 7), ("&", 5), ("|", 5), ("^", 5), ("and", 2), ("or", 1),
];

pub fn parse(text: &str) -> Parsed<'_> {
    if text.len() > MAX_EXPRESSION_BYTES {
        return Err(format!("an expression is longer than the limit of {MAX_EXPRESSION_BYTES} bytes"));
    }
    let mut parser = Parser { text, rest: text };
    let expr = parser.expression(0, 0)?;
    // Before 2.0, DaCe prints a size and its over-approximation as `exact (~approximate)`.
    let expr = if parser.eat("(~") { parser.closed(1)? } else { expr };
    if parser.rest.trim().is_empty() { Ok(expr) } else { Err(parser.expected("an operator")) }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The words of an expression or of code in any language.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_word(c)).filter(|word| !word.is_empty())
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> String {
        format!("expected {what} at byte {} of {}", self.text.len() - self.rest.len() + 1, quoted(self.text))
    }

    fn after(&self, token: &str) -> Option<&'a str> {
        let rest = self.rest.trim_start().strip_prefix(token)?;
        (!token.starts_with(is_word) || !rest.starts_with(is_word)).then_some(rest)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.after(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn take(&mut self, is_part: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn since(&self, start: &'a str) -> &'a str {
        start[..start.len() - self.rest.len()].trim()
    }

    fn closed(&mut self, depth: usize) -> Parsed<'a> {
        let expr = self.expression(0, depth)?;
        self.expect(")").map(|()| expr)
    }

    /// Reads on while operators bind more tightly than `power`.
    fn expression(&mut self, power: u8, mut depth: usize) -> Parsed<'a> {
        if depth > MAX_EXPRESSION_NESTING {
            return Err(format!("an expression nests deeper than the limit of {MAX_EXPRESSION_NESTING}"));
        }
        let start = self.rest;
        let mut left = self.operand(depth + 1)?;
        while let Some(&(token, binds)) = INFIX.iter().find(|(token, _)| self.after(token).is_some())
            && binds > power
        {
            self.eat(token);
            let right = self.expression(if token == "**" { 8 } else { binds }, depth + 1)?;
            // Sums and products grow in width. All else grows in depth.
            depth += usize::from(!matches!(token, "+" | "-" | "*" | "/"));
            left = infix(token, left, right).unwrap_or(Expr::Opaque(self.since(start)));
        }
        if power == 0 && self.eat("if") {
            let condition = self.expression(0, depth + 1)?;
            self.expect("else")?;
            return Ok(Expr::Apply(Op::If, vec![condition, left, self.expression(0, depth + 1)?]));
        }
        Ok(left)
    }

    fn operand(&mut self, depth: usize) -> Parsed<'a> {
        self.rest = self.rest.trim_start();
        let start = self.rest;
        if self.eat("-") {
            return self.expression(8, depth).map(negated);
        } else if self.eat("+") {
            return self.expression(8, depth);
        } else if self.eat("not") {
            return Ok(not(self.expression(3, depth)?));
        } else if self.eat("(") {
            return self.closed(depth);
        } else if self.eat("$?") || self.eat("?") {
            return Ok(Expr::Opaque("?"));
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return self.number();
        }
        self.eat("$");
        let name = self.take(|c| is_word(c) || c == '.');
        if name.is_empty() {
            return Err(self.expected("a number or a name"));
        } else if self.eat("[") {
            return self.skip_brackets().map(|()| Expr::Opaque(self.since(start)));
        } else if self.after("(~").is_some() || !self.eat("(") {
            return Ok(match name {
                "True" | "False" => whole(i128::from(name == "True")),
                _ => Expr::Name(name),
            });
        }
        let mut arguments = Vec::new();
        while !self.eat(")") {
            arguments.push(self.expression(0, depth)?);
            if self.eat("=") {
                self.expression(0, depth)?;
                arguments.pop();
            }
            if self.after(")").is_none() {
                self.expect(",")?;
            }
        }
        Ok(call(name, arguments).unwrap_or(Expr::Opaque(self.since(start))))
    }

    fn skip_brackets(&mut self) -> Result<(), String> {
        let mut open = 1;
        while open > 0 {
            self.take(|c| c != '[' && c != ']');
            open += if self.eat("[") { 1 } else { self.expect("]").map(|()| -1)? };
        }
        Ok(())
    }

    fn number(&mut self) -> Parsed<'a> {
        let start = self.rest;
        let digits = self.take(|c| c.is_ascii_digit());
        let fraction =
            if self.rest.starts_with('.') && self.eat(".") { self.take(|c| c.is_ascii_digit()) } else { "" };
        let fraction = fraction.trim_end_matches('0');
        let mut exponent = Some(0i32);
        if let Some(rest) = self.rest.strip_prefix(['e', 'E']) {
            self.rest = rest.strip_prefix(['+', '-']).unwrap_or(rest);
            self.take(|c| c.is_ascii_digit());
            exponent = self.since(rest).parse().ok();
        }
        // DaCe 2.0 may add a type, as in `8i64`.
        let suffix = self.take(is_word);
        if !(suffix.is_empty() || suffix.starts_with(['i', 'u', 'f'])) || self.since(start) == "." {
            return Err(self.expected("a number"));
        }
        let value = || {
            let mantissa = format!("0{digits}{fraction}").parse::<i128>().ok()?;
            let exponent = exponent?.checked_sub(fraction.len() as i32)?;
            let scale = 10i128.checked_pow(exponent.unsigned_abs())?;
            Some(if exponent < 0 {
                Number::new(mantissa, scale)
            } else {
                mantissa.checked_mul(scale)?.into()
            })
        };
        value().map(Expr::Number).ok_or_else(|| format!("{} is out of range", quoted(self.since(start))))
    }
}

fn whole<'a>(number: i128) -> Expr<'a> {
    Expr::Number(number.into())
}

fn negated(expr: Expr) -> Expr {
    Expr::Product(vec![whole(-1), expr])
}

pub fn not(expr: Expr) -> Expr {
    match expr {
        Expr::Apply(op @ (Op::Less | Op::AtMost), mut sides) => {
            sides.reverse();
            Expr::Apply(if op == Op::Less { Op::AtMost } else { Op::Less }, sides)
        }
        other => Expr::Apply(Op::Equal, vec![other, whole(0)]),
    }
}

fn infix<'a>(token: &str, left: Expr<'a>, right: Expr<'a>) -> Option<Expr<'a>> {
    let inverse = |expr| Expr::Apply(Op::Power, vec![expr, whole(-1)]);
    let two_to = |expr| Expr::Apply(Op::Power, vec![whole(2), expr]);
    let pushed = |mut all: Vec<_>, last| {
        all.push(last);
        all
    };
    Some(match (token, left) {
        ("+", Expr::Sum(terms)) => Expr::Sum(pushed(terms, right)),
        ("+", left) => Expr::Sum(vec![left, right]),
        ("-", left) => infix("+", left, negated(right))?,
        ("*", Expr::Product(factors)) => Expr::Product(pushed(factors, right)),
        ("*", left) => Expr::Product(vec![left, right]),
        ("/", left) => infix("*", left, inverse(right))?,
        ("//", left) => Expr::Apply(Op::Floor, vec![infix("/", left, right)?]),
        ("<<", left) => infix("*", left, two_to(right))?,
        (">>", left) => infix("//", left, two_to(right))?,
        ("%", left) => Expr::Apply(Op::Mod, vec![left, right]),
        ("**", left) => Expr::Apply(Op::Power, vec![left, right]),
        ("<", left) => Expr::Apply(Op::Less, vec![left, right]),
        (">", left) => Expr::Apply(Op::Less, vec![right, left]),
        ("<=", left) => Expr::Apply(Op::AtMost, vec![left, right]),
        (">=", left) => Expr::Apply(Op::AtMost, vec![right, left]),
        ("==", left) => Expr::Apply(Op::Equal, vec![left, right]),
        ("!=", left) => not(infix("==", left, right)?),
        ("and", left) => Expr::All(vec![left, right]),
        ("or", left) => not(Expr::All(vec![not(left), not(right)])),
        _ => return None,
    })
}

fn call<'a>(name: &str, mut arguments: Vec<Expr<'a>>) -> Option<Expr<'a>> {
    let name = name.rsplit('.').next()?.trim_start_matches('_');
    let op = match (name, arguments.len()) {
        ("Max" | "max", 1..) => Op::Max,
        ("Min" | "min", 1..) => Op::Min,
        ("floor", 1) => Op::Floor,
        ("ceiling" | "ceil", 1) => Op::Ceiling,
        ("Abs" | "abs", 1) => Op::Abs,
        ("int" | "int32" | "int64" | "uint32" | "uint64", 1) => Op::Truncate,
        ("IfExpr", 3) => Op::If,
        ("symbol", 1) | ("SymExpr", 2) => return arguments.pop(),
        ("Not", 1) => return arguments.pop().map(not),
        (_, 2) => {
            let (right, left) = (arguments.pop()?, arguments.pop()?);
            let token = match name {
                "int_ceil" => return Some(Expr::Apply(Op::Ceiling, vec![infix("/", left, right)?])),
                "int_floor" => "//",
                "Mod" => "%",
                "Rational" => "/",
                "Pow" | "pow" | "ipow" => "**",
                "LeftShift" | "left_shift" => "<<",
                "RightShift" | "right_shift" => ">>",
                "Eq" => "==",
                "Ne" => "!=",
                "Lt" => "<",
                "Le" => "<=",
                "Gt" => ">",
                "Ge" => ">=",
                "And" | "AND" => "and",
                "Or" | "OR" => "or",
                _ => return None,
            };
            return infix(token, left, right);
        }
        _ => return None,
    };
    Some(Expr::Apply(op, arguments))
}
