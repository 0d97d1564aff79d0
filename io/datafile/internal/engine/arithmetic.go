package engine

import (
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/model/paimon"
)

// maxWordDigits is the greatest precision of a decimal that is a 64-bit integer.
const maxWordDigits = 18

var (
	errZeroDivisor = errors.New("retracting a zero from a product divides by zero")
	errEndless     = errors.New("retracting from a product gives a decimal whose digits never end")
)

// arithmetic returns the function that combines the state with a value by an operator.
func (f *Folder) arithmetic(operator byte) func(input, bool) error {
	combine := f.combineIntegers
	switch f.fieldType.Kind {
	case paimon.TypeFloat, paimon.TypeDouble:
		combine = f.combineFloats
	case paimon.TypeDecimal:
		combine = f.combineDecimals
	}
	return func(in input, _ bool) error {
		switch {
		case in.null, f.null && operator == '/':
			return nil
		case f.null && operator != '-':
			return f.takeIf(true, in)
		}
		return combine(operator, in)
	}
}

func (f *Folder) overflow() error {
	return fmt.Errorf("the %s overflows the type %s", f.fold.Function, f.fieldType)
}

func (f *Folder) setWord(word uint64) {
	f.null = false
	f.state.SetWord(word)
}

func fitsBits(v int64, bits int) bool { return v<<(64-bits)>>(64-bits) == v }

// calculate wraps around, and reports whether it did not have to.
func calculate(a int64, operator byte, b int64) (result int64, exact bool) {
	switch operator {
	case '+':
		return a + b, (a+b > a) == (b > 0)
	case '-':
		return a - b, (a-b < a) == (b > 0)
	case '*':
		return a * b, a == 0 || a*b/a == b && (a != -1 || b != math.MinInt64)
	}
	return a / b, a != math.MinInt64 || b != -1
}

// combineIntegers, like the others, takes a null state for negating the value.
func (f *Folder) combineIntegers(operator byte, in input) error {
	a, b, bits := int64(0), int64(in.Words[in.row]), 64
	if !f.null {
		a = int64(f.state.Words[0])
	}
	if operator == '/' && b == 0 {
		return errZeroDivisor
	}
	switch f.fieldType.Kind {
	case paimon.TypeTinyInt:
		bits = 8
	case paimon.TypeSmallInt:
		bits = 16
	case paimon.TypeInt:
		bits = 32
	}
	result, exact := calculate(a, operator, b)
	if f.fold.FailOnOverflow && (!exact || !fitsBits(result, bits)) {
		return f.overflow()
	}
	f.setWord(uint64(result << (64 - bits) >> (64 - bits)))
	return nil
}

func calculateFloats[T float32 | float64](a T, operator byte, b T) T {
	switch operator {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	}
	return a / b
}

func (f *Folder) combineFloats(operator byte, in input) error {
	switch b, single := in.Words[in.row], f.fieldType.Kind == paimon.TypeFloat; {
	case f.null && single:
		f.setWord(b ^ 1<<31)
	case f.null:
		f.setWord(b ^ 1<<63)
	case single:
		a := math.Float32frombits(uint32(f.state.Words[0]))
		f.setWord(uint64(math.Float32bits(calculateFloats(a, operator, math.Float32frombits(uint32(b))))))
	default:
		f.setWord(math.Float64bits(calculateFloats(math.Float64frombits(f.state.Words[0]), operator, math.Float64frombits(b))))
	}
	return nil
}

// combineDecimals gives null for a result with too many digits. Like Java, it does not
// count those of a sum that fits 64 bits.
func (f *Folder) combineDecimals(operator byte, in input) error {
	if f.fieldType.Precision <= maxWordDigits && !f.null && (operator == '+' || operator == '-') {
		sum, exact := calculate(int64(f.state.Words[0]), operator, int64(in.Words[in.row]))
		f.setWord(uint64(sum))
		return f.clearIf(!exact)
	}
	a, b, unit := new(big.Int), f.unscaled(in.Block, in.row), powersOfTen[f.fieldType.Scale]
	if !f.null {
		a = f.unscaled(&f.state.Block, 0)
	}
	switch operator {
	case '+':
		a.Add(a, b)
	case '-':
		a.Sub(a, b)
	case '*':
		a = divideHalfUp(a.Mul(a, b), unit)
	default:
		if b.Sign() == 0 {
			return errZeroDivisor
		}
		// The digits end if the divisor divides the dividend times a power of ten.
		if shifted := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(b.BitLen())), nil); shifted.Mul(shifted, a).Rem(shifted, b).Sign() != 0 {
			return errEndless
		}
		a = divideHalfUp(a.Mul(a, unit), b)
	}
	f.setDecimal(a)
	return nil
}

var powersOfTen = func() (powers [39]*big.Int) {
	for i := range powers {
		powers[i] = new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(i)), nil)
	}
	return powers
}()

// divideHalfUp rounds a half away from zero.
func divideHalfUp(a, b *big.Int) *big.Int {
	quotient, rest := new(big.Int).QuoRem(a, b, new(big.Int))
	if rest.Lsh(rest, 1).CmpAbs(b) >= 0 {
		quotient.Add(quotient, big.NewInt(int64(a.Sign()*b.Sign())))
	}
	return quotient
}

// modulus is what a wide decimal's two's complement adds to a negative number.
func (f *Folder) modulus() *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(8*f.width)) }

func (f *Folder) unscaled(b *column.Block, row int) *big.Int {
	if f.fieldType.Precision <= maxWordDigits {
		return big.NewInt(int64(b.Words[row]))
	}
	v := new(big.Int).SetBytes(b.Bytes[row])
	if b.Bytes[row][0] >= 0x80 {
		v.Sub(v, f.modulus())
	}
	return v
}

func (f *Folder) setDecimal(v *big.Int) {
	switch f.null = v.CmpAbs(powersOfTen[f.fieldType.Precision]) >= 0; {
	case f.null:
	case f.fieldType.Precision <= maxWordDigits:
		f.state.SetWord(uint64(v.Int64()))
	default:
		if v.Sign() < 0 {
			v.Add(v, f.modulus())
		}
		var wide [16]byte
		f.state.SetBytes(v.FillBytes(wide[:f.width]))
	}
}
