//! C's integer types and arithmetic, for the checker and the evaluator alike.
//!
//! A value always fills 64 bits, extended by the sign of its type.

/// An integer type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Int {
    /// 1, 2, 4 or 8.
    pub bytes: u8,
    pub signed: bool,
}

impl Int {
    pub const CHAR: Self = Self::new(1, true);
    pub const USHORT: Self = Self::new(2, false);
    pub const INT: Self = Self::new(4, true);
    pub const UINT: Self = Self::new(4, false);
    pub const LONG: Self = Self::new(8, true);
    pub const ULONG: Self = Self::new(8, false);

    pub const fn new(bytes: u8, signed: bool) -> Self {
        Self { bytes, signed }
    }

    pub fn bits(self) -> u32 {
        u32::from(self.bytes) * 8
    }

    /// Converts any integer to this type.
    pub fn wrap(self, value: u64) -> u64 {
        self.extend(value, self.bits())
    }

    /// Extends the lowest `bits` of `value` by this type's sign.
    pub fn extend(self, value: u64, bits: u32) -> u64 {
        let unused = 64 - bits;
        match self.signed {
            true => (((value << unused) as i64) >> unused) as u64,
            false => value << unused >> unused,
        }
    }

    /// The number that `value` stands for.
    pub fn number(self, value: u64) -> i128 {
        match self.signed {
            true => (value as i64).into(),
            false => value.into(),
        }
    }

    /// The integer promotions.
    pub fn promoted(self) -> Self {
        if self.bytes < 4 { Self::INT } else { self }
    }

    /// The usual arithmetic conversions.
    pub fn common(self, other: Self) -> Self {
        let rank = |int: &Self| (int.bytes, !int.signed);
        std::cmp::max_by_key(self.promoted(), other.promoted(), rank)
    }

    pub fn name(self) -> String {
        let sign = if self.signed { "" } else { "unsigned " };
        let base = ["char", "short", "int", "long"][self.bytes.ilog2() as usize];
        format!("{sign}{base}")
    }
}

/// An operation on two integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Operator {
    pub fn is_comparison(self) -> bool {
        use Operator::*;
        matches!(
            self,
            Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual
        )
    }

    /// Whether this is an operation on `int` whose result DTrace would keep 64 bits of.
    /// `1 << 31` loses no bit, so it does not count.
    #[inline]
    pub fn overflows(self, int: Int, left: u64, right: u64) -> bool {
        let differs_in = |int| self.apply(Int::LONG, left, right) != self.apply(int, left, right);
        int == Int::INT
            && !self.is_comparison()
            && differs_in(Int::INT)
            && (self != Self::ShiftLeft || differs_in(Int::UINT))
    }

    /// Converts both operands to `int` and computes in it; `None` for a
    /// division by zero. Where C leaves the result open, overflow wraps and a
    /// shift count is taken modulo the width.
    pub fn apply(self, int: Int, left: u64, right: u64) -> Option<u64> {
        let [left, right] = [left, right].map(|value| int.number(int.wrap(value)));
        let count = right as u32 % int.bits();
        let result = match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left.wrapping_mul(right),
            Self::Divide => left.checked_div(right)?,
            Self::Remainder => left.checked_rem(right)?,
            Self::ShiftLeft => left << count,
            Self::ShiftRight => left >> count,
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::Equal => (left == right).into(),
            Self::NotEqual => (left != right).into(),
            Self::Less => (left < right).into(),
            Self::LessOrEqual => (left <= right).into(),
            Self::Greater => (left > right).into(),
            Self::GreaterOrEqual => (left >= right).into(),
        };
        Some(int.wrap(result as u64))
    }
}
