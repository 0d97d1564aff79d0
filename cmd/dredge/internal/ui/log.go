package ui

import (
	"context"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/lakedredge/dredge/io/store"
)

// InstallLogger sends the default slog logger to the console, with secrets
// removed. DREDGE_DEBUG=1 adds debug messages, which include Beam's.
func (c *Console) InstallLogger() { slog.SetDefault(c.logger()) }

// LogAsJSON makes every later line on Err a JSON object, and draws no progress.
func (c *Console) LogAsJSON() { c.jsonLogs.Store(true) }

func (c *Console) logger() *slog.Logger {
	level := slog.LevelInfo
	if os.Getenv("DREDGE_DEBUG") == "1" {
		level = slog.LevelDebug
	}
	return slog.New(eitherFormat{
		console: c,
		text:    slog.NewTextHandler(logWriter{c}, &slog.HandlerOptions{Level: level}),
		json:    slog.NewJSONHandler(errWriter{c}, &slog.HandlerOptions{Level: level, ReplaceAttr: redactAttr}),
	})
}

// redactAttr works on each value, since redacting an encoded line could cut its quotes,
// and would miss a secret that the encoding has escaped.
func redactAttr(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind == slog.KindString || kind == slog.KindAny || kind == slog.KindDuration {
		return slog.String(attr.Key, store.Redact(attr.Value.String()))
	}
	return attr
}

// eitherFormat chooses for each record, since the logger is installed before flags are read.
type eitherFormat struct {
	console    *Console
	text, json slog.Handler
}

func (h eitherFormat) Enabled(ctx context.Context, level slog.Level) bool {
	return h.text.Enabled(ctx, level)
}

func (h eitherFormat) Handle(ctx context.Context, record slog.Record) error {
	if h.console.jsonLogs.Load() {
		return h.json.Handle(ctx, record)
	}
	return h.text.Handle(ctx, record)
}

func (h eitherFormat) WithAttrs(attrs []slog.Attr) slog.Handler {
	return eitherFormat{h.console, h.text.WithAttrs(attrs), h.json.WithAttrs(attrs)}
}

func (h eitherFormat) WithGroup(name string) slog.Handler {
	return eitherFormat{h.console, h.text.WithGroup(name), h.json.WithGroup(name)}
}

// Log returns a writer of whole lines to Err, which keeps clear of progress bars
// and removes secrets. In a JSON log, each line is the message of a record.
func (c *Console) Log() io.Writer { return logWriter{c} }

type logWriter struct{ *Console }

func (w logWriter) Write(lines []byte) (int, error) {
	if !w.jsonLogs.Load() {
		_, err := io.WriteString(errWriter(w), store.Redact(string(lines)))
		return len(lines), err
	}
	logger := w.logger()
	for line := range strings.Lines(string(lines)) {
		logger.Info(strings.TrimSuffix(line, "\n"))
	}
	return len(lines), nil
}

// errWriter writes to Err, or above the progress bars.
type errWriter struct{ *Console }

func (w errWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.above != nil {
		return w.above.Write(line)
	}
	return untilClosed{w.Err}.Write(line)
}

func (c *Console) logAbove(bars io.Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.above = bars
}
