package ui

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/lakedredge/dredge/io/store"
)

// Outcome is how a command ended. Its fields lead every JSON output.
type Outcome struct {
	Status   string `json:"status,omitempty"`
	ExitCode int    `json:"exit_code"`
	Error    string `json:"error,omitempty"`
}

func encode(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return text.Bytes(), err
}

// join makes one object of two that encode has written, of which either may be nil or empty.
func join(first, second []byte) []byte {
	head, inFirst := bytes.CutSuffix(first, []byte("\n}\n"))
	tail, inSecond := bytes.CutPrefix(second, []byte("{\n"))
	if !inFirst {
		return second
	} else if !inSecond {
		return first
	}
	return slices.Concat(head, []byte(",\n"), tail)
}

// SetResult keeps the fields of some structs, as one object, for [Console.WriteResult].
func (c *Console) SetResult(parts ...any) error {
	var result []byte
	for _, part := range parts {
		object, err := encode(part)
		if err != nil {
			return err
		}
		result = join(result, object)
	}
	c.result = result
	return nil
}

// WriteResult writes the outcome and the result that was set, as one object. A result
// that has a status of its own keeps it. If none was set, a failure is written alone
// if the user wants JSON.
func (c *Console) WriteResult(outcome Outcome, wantsJSON bool) error {
	result := c.result
	if c.result = nil; len(result) == 0 && (!wantsJSON || outcome.ExitCode == 0) {
		return nil
	}
	var own Outcome
	if json.Unmarshal(result, &own) == nil && own.Status != "" {
		outcome.Status = ""
	}
	outcome.Error = store.Redact(outcome.Error)
	head, err := encode(outcome)
	if err == nil {
		_, err = c.Out.Write(join(head, result))
	}
	return err
}
