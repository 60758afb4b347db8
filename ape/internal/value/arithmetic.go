package value

import "math"

// An Operator computes with two numbers of one kind.
type Operator func(a, b Value) Value

// Arithmetic returns + - * / // or % for a kind of number. Integer / Integer gives a Float.
// Each operator is a call of its own, so floating-point operations are never fused.
func Arithmetic(op string, kind Kind) Operator {
	var forms [3]Operator
	switch op {
	case "+":
		forms = [...]Operator{addIntegers, addFloats, addDecimals}
	case "-":
		forms = [...]Operator{subtractIntegers, subtractFloats, subtractDecimals}
	case "*":
		forms = [...]Operator{multiplyIntegers, multiplyFloats, multiplyDecimals}
	case "/":
		forms = [...]Operator{divideAsFloats, divideAsFloats, divideDecimals}
	case "//":
		forms = [...]Operator{floorDivideIntegers, floorDivideFloats, floorDivideDecimals}
	case "%":
		forms = [...]Operator{moduloIntegers, moduloFloats, moduloDecimals}
	}
	return forms[kind-Integer]
}

// Calculate applies an operator to numbers whose kinds were not known at compile time.
func Calculate(op string, a, b Value) Value {
	if !a.kind.IsNumber() || !b.kind.IsNumber() {
		Failf("%s cannot take %s and %s", op, a.kind, b.kind)
	}
	kind := max(a.kind, b.kind)
	if a.kind == Float || b.kind == Float {
		kind = Float
	}
	return Arithmetic(op, kind)(Convert(a, kind), Convert(b, kind))
}

// Negate returns a number with the other sign.
func Negate(v Value) Value { return Calculate("-", OfInt(0), v) }

// Power raises a number to a whole power.
func Power(base Value, exponent int64) Value {
	if exponent < 0 && base.kind == Integer {
		Failf("an Integer cannot be raised to a negative power; use to_float or to_decimal")
	}
	one, times := Convert(OfInt(1), base.kind), Arithmetic("*", base.kind)
	result := one
	for n := exponent; n != 0; {
		if n%2 != 0 {
			result = times(result, base)
		}
		if n /= 2; n != 0 {
			base = times(base, base)
		}
	}
	if exponent < 0 {
		return Arithmetic("/", base.kind)(one, result)
	}
	return result
}

func checked(n int64, ok bool) Value {
	if !ok {
		panic(&Failure{Message: "the Integer overflows 64 bits"})
	}
	return OfInt(n)
}

func nonZero(isZero bool) {
	if isZero {
		panic(&Failure{Message: "division by zero"})
	}
}

func addIntegers(a, b Value) Value      { return checked(add(a.n, b.n)) }
func subtractIntegers(a, b Value) Value { return checked(subtract(a.n, b.n)) }
func multiplyIntegers(a, b Value) Value { return checked(multiply(a.n, b.n)) }

func floorDivideIntegers(a, b Value) Value {
	nonZero(b.n == 0)
	q := a.n / b.n
	if a.n%b.n != 0 && (a.n < 0) != (b.n < 0) {
		q--
	}
	return checked(q, a.n != math.MinInt64 || b.n != -1)
}

func moduloIntegers(a, b Value) Value {
	nonZero(b.n == 0)
	r := a.n % b.n
	if r != 0 && (r < 0) != (b.n < 0) {
		r += b.n
	}
	return OfInt(r)
}

func addFloats(a, b Value) Value      { return OfFloat(a.Float() + b.Float()) }
func subtractFloats(a, b Value) Value { return OfFloat(a.Float() - b.Float()) }
func multiplyFloats(a, b Value) Value { return OfFloat(a.Float() * b.Float()) }

func divideAsFloats(a, b Value) Value {
	nonZero(ToFloat(b) == 0)
	return OfFloat(ToFloat(a) / ToFloat(b))
}

func floorDivideFloats(a, b Value) Value {
	return OfFloat(math.Round((a.Float() - moduloFloats(a, b).Float()) / b.Float()))
}

func moduloFloats(a, b Value) Value {
	nonZero(b.Float() == 0)
	r := math.Mod(a.Float(), b.Float())
	if r != 0 && (r < 0) != (b.Float() < 0) {
		r += b.Float()
	}
	return OfFloat(r)
}
