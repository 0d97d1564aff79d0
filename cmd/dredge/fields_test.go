package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/fluss"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
	"github.com/lakedredge/dredge/pipelines/orphans"
	"github.com/lakedredge/dredge/pipelines/perform"
	"github.com/lakedredge/dredge/runners"
)

// libraryLiteral is a string in the library's source.
type libraryLiteral struct {
	at, text string
	// spelled says that it goes through package field.
	spelled bool
}

// libraryLiterals also fails the test if package field is given anything but literals,
// since it would read braces in a user's text.
func libraryLiterals(t *testing.T) (literals []libraryLiteral) {
	files := token.NewFileSet()
	var visit func(node ast.Node, spelled bool)
	visit = func(node ast.Node, spelled bool) {
		ast.Inspect(node, func(node ast.Node) bool {
			switch n := node.(type) {
			case *ast.BasicLit:
				literals = append(literals, libraryLiteral{filepath.ToSlash(files.Position(n.Pos()).String()), n.Value, spelled})
			case *ast.Ident:
				if spelled {
					t.Errorf("%s: package field takes only literals, not %s", files.Position(n.Pos()), n.Name)
				}
			case *ast.CallExpr:
				if slices.Contains([]string{"field.Text", "field.Error", "field.Errorf"}, types.ExprString(n.Fun)) && len(n.Args) > 0 {
					for i, arg := range n.Args {
						visit(arg, i == 0)
					}
					return false
				}
			case *ast.CompositeLit:
				if n.Type != nil && strings.HasSuffix(types.ExprString(n.Type), "]field.Error") {
					for _, element := range n.Elts {
						visit(element, true)
					}
					return false
				}
			}
			return true
		})
	}
	for _, dir := range []string{"internal", "io", "model", "pipelines", "runners", "transforms"} {
		err := filepath.WalkDir(filepath.Join("..", "..", dir), func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.Name() == "testkit" || entry.Name() == "testdata":
				return fs.SkipDir
			case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
				return nil
			}
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			if err == nil {
				visit(file, false)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return literals
}

func TestLibraryMessagesNameNoFlag(t *testing.T) {
	flag := regexp.MustCompile(`--([a-zA-Z]|%s|"$)`)
	notOurs := []string{"--x-s3", "--xa-s3", "gcloud dataflow"}
	// The values of exported constants are part of the API.
	promised := []string{compaction.LeftTooFew, compaction.LeftBusy}
	for _, l := range libraryLiterals(t) {
		// These files make and read command lines.
		argument := !strings.Contains(l.text, " ") && (strings.Contains(l.at, "wayback/plan.go") || strings.Contains(l.at, "healthcheck/advice.go") || strings.Contains(l.at, "runners/worker.go"))
		if flag.MatchString(l.text) && !argument && !slices.ContainsFunc(slices.Concat(notOurs, promised), func(s string) bool { return strings.Contains(l.text, s) }) {
			t.Errorf("%s names a flag; name the field, with package field: %s", l.at, l.text)
		}
	}
}

func TestFieldsInMessagesExistAndHaveFlags(t *testing.T) {
	named := map[string]bool{}
	reference := regexp.MustCompile(`\{((?:\w+\.)*[A-Z]\w*)\}`)
	for _, l := range libraryLiterals(t) {
		if strings.HasPrefix(l.text, `"%{`) { // Kerberos has parameters of this form.
			continue
		}
		for _, match := range reference.FindAllStringSubmatch(l.text, -1) {
			if named[match[1]] = true; !l.spelled {
				t.Errorf("%s does not go through package field: %s", l.at, l.text)
			} else if flagOfField[match[1]] == "" {
				t.Errorf("%s names %s, which flagOfField lacks", l.at, match[1])
			}
		}
	}
	commands := newRootCommand(ui.NewConsole(io.Discard, io.Discard)).Commands()
	for name, flag := range flagOfField {
		if !named[name] {
			t.Errorf("no message names %s", name)
		}
		if !isConfigField(name) {
			t.Errorf("no config has the field %s", name)
		}
		if !slices.ContainsFunc(commands, func(c *cobra.Command) bool { return c.Flags().Lookup(flag[2:]) != nil }) {
			t.Errorf("no command has the flag %s", flag)
		}
	}
}

func isConfigField(name string) bool {
	configs := []any{
		action.RollbackTo{}, action.RemoveUnexistingFiles{},
		catalog.Selection{}, fluss.Selection{}, compaction.Selection{}, retention.Overrides{},
		orphans.Config{}, compact.StreamConfig{}, healthcheck.Config{}, runners.Options{},
		perform.Config{}, action.ResetConsumer{}, action.ClearConsumers{},
		action.CreateTag{},

		action.ExpirePartitions{},
	}
	// Streaming is chosen by calling a function.
	return name == "compact.Stream" || slices.ContainsFunc(configs, func(config any) bool {
		value := reflect.ValueOf(config)
		for part := range strings.SplitSeq(strings.TrimPrefix(name, value.Type().String()+"."), ".") {
			if value.Kind() != reflect.Struct {
				return false
			}
			value = value.FieldByName(part)
		}
		return value.IsValid()
	})
}

func TestNamesThatLookLikeFieldsStay(t *testing.T) {
	warehouse := filepath.Join(t.TempDir(), "{Path}")
	if err := os.MkdirAll(filepath.Join(warehouse, "Warehouse"), 0o700); err != nil {
		t.Fatal(err)
	}
	invoke(t.Context(), "check", "--warehouse", warehouse, "--all_databases").want(t, exitFailed, `{Path}" is not a Paimon warehouse`, "check --warehouse")
}
