package oracle

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// unescapingRelease is the last pypaimon that puts partition values into paths as they are.
const unescapingRelease = "pypaimon==2.0.0"

// PyPaimon is a running pypaimon. Its methods may be called from many goroutines, and run in turn.
type PyPaimon struct{ *process }

var (
	newestPython     = sync.OnceValues(func() (*PyPaimon, error) { return startPython(false) })
	unescapingPython = sync.OnceValues(func() (*PyPaimon, error) { return startPython(true) })
)

// Python returns this process's pypaimon 2.1, and fails the test if there can be none.
func Python(t testing.TB) *PyPaimon {
	t.Helper()
	python, err := newestPython()
	if err != nil {
		t.Fatal(err)
	}
	return python
}

// UnescapingPython is [Python] for release 2.0, which writes the partition p = 'x:y' to the folder
// p=x:y. Java and later releases write it to p=x%3Ay.
func UnescapingPython(t testing.TB) *PyPaimon {
	t.Helper()
	python, err := unescapingPython()
	if err != nil {
		t.Fatal(err)
	}
	return python
}

// Write commits rows to a table that exists.
func (p *PyPaimon) Write(table Table, rows ...Row) error {
	return p.Call("write", table, struct{ Rows []Row }{rows}, nil)
}

// Recode has pyarrow read a Parquet file and write it again, with options of write_table.
func (p *PyPaimon) Recode(from, to string, options map[string]any) error {
	return p.Call("recode", Table{}, struct {
		From, To string
		Options  map[string]any
	}{from, to, options}, nil)
}

func startPython(unescaping bool) (*PyPaimon, error) {
	venv, err := installVenv()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(venv, "bin", "python"), "-B", "-X", "utf8", sourceDir("python", "oracle.py"))
	// These tables are local, but Arrow's S3 client would ask a metadata address for its region.
	cmd.Env = append(os.Environ(), "TZ=UTC", "AWS_EC2_METADATA_DISABLED=true")
	if unescaping {
		cmd.Env = append(cmd.Env, "PYTHONPATH="+filepath.Join(venv, "unescaping"))
	}
	p, err := startProcess("pypaimon", cmd)
	if err != nil {
		return nil, err
	}
	return &PyPaimon{p}, nil
}

// InstallPython downloads what [Python] needs, and starts nothing.
func InstallPython() error {
	_, err := installVenv()
	return err
}

// installVenv installs both releases, which share their large dependencies.
func installVenv() (string, error) {
	requirements := sourceDir("python", "requirements.txt")
	pins, err := os.ReadFile(requirements)
	if err != nil {
		return "", fmt.Errorf("read the oracle's sources: %w", err)
	}
	return Install("pypaimon", string(pins)+unescapingRelease, func(dir string) error {
		pip := func(args ...string) error {
			args = append([]string{"install", "--quiet", "--disable-pip-version-check"}, args...)
			return run(exec.Command(filepath.Join(dir, "bin", "pip"), args...))
		}
		if err := run(exec.Command("python3", "-m", "venv", dir)); err != nil {
			return err
		}
		if err := pip("--requirement", requirements); err != nil {
			return err
		}
		return pip("--no-deps", "--target", filepath.Join(dir, "unescaping"), unescapingRelease)
	})
}
