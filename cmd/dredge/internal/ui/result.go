package ui

import (
	"bytes"
	"encoding/json"
	"fmt"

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

// SetResult keeps a struct for [Console.WriteResult].
func (c *Console) SetResult(result any) (err error) {
	c.result, err = encode(result)
	return err
}

// WriteResult writes the result that was set and the outcome, as one object. A result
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
	if err != nil {
		return err
	}
	fields, hasFields := bytes.CutPrefix(result, []byte("{\n"))
	if hasFields {
		head = fmt.Appendf(nil, "%s,\n", bytes.TrimSuffix(head, []byte("\n}\n")))
	}
	if _, err = c.Out.Write(head); err == nil && hasFields {
		_, err = c.Out.Write(fields)
	}
	return err
}
