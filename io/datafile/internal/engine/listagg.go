package engine

import (
	"bytes"
	"cmp"
	"fmt"
	"unicode"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// isBlank follows Java's idea of white space, which leaves out spaces that do not break.
func isBlank(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool {
		const noBreak, figureSpace, narrowNoBreak = 0xa0, 0x2007, 0x202f
		if r == noBreak || r == figureSpace || r == narrowNoBreak {
			return true
		}
		return (r < '\t' || r > '\r') && (r < 0x1c || r > 0x1f) && !unicode.Is(unicode.Z, r)
	})
}

func (f *Folder) addText(in input, older bool) error {
	stateBlank, inBlank := f.null || isBlank(f.state.Bytes[0]), in.null || isBlank(in.Bytes[in.row])
	if stateBlank || inBlank {
		return f.takeIf(stateBlank && (older || !inBlank), in)
	}
	first, second := f.state.Bytes[0], in.Bytes[in.row]
	if older {
		f.b = append(f.b[:0], first...)
		first, second = second, f.b
		f.state.SetBytes(first)
	} else if !f.state.Dense {
		f.state.SetBytes(first)
	}
	delimiter := []byte(f.fold.Delimiter)
	if !f.fold.Distinct {
		f.state.AppendBytes(delimiter)
		f.state.AppendBytes(second)
	} else {
		f.appendDistinct(first, second, delimiter)
	}
	if len(f.state.Bytes[0]) > pqfile.MaxRowBytes {
		return fmt.Errorf("listagg gives a value of more than %d bytes", pqfile.MaxRowBytes)
	}
	return nil
}

// appendDistinct appends the tokens of second that are new.
func (f *Folder) appendDistinct(first, second, delimiter []byte) {
	separator, seen := []byte(cmp.Or(f.fold.Delimiter, " ")), map[string]bool{}
	for token := range bytes.SplitSeq(first, separator) {
		seen[string(token)] = true
	}
	for token := range bytes.SplitSeq(second, separator) {
		if !seen[string(token)] && !isBlank(token) {
			seen[string(token)] = true
			f.state.AppendBytes(delimiter)
			f.state.AppendBytes(token)
		}
	}
}
