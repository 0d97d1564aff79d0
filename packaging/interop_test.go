//go:build interop

// These tests need helm, promtool and systemd-analyze on the PATH.
package packaging

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	_ "github.com/lakedredge/dredge/internal/testkit/testenv"
)

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return string(output)
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	copied := filepath.Join(t.TempDir(), "copy")
	if err := os.CopyFS(copied, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	return copied
}

func TestInteropAlertRules(t *testing.T) {
	run(t, "promtool", "check", "rules", "--lint-fatal", "prometheus/alerts.yaml")
	run(t, "promtool", "test", "rules", "prometheus/alerts_test.yaml")
}

func TestInteropDeployments(t *testing.T) {
	dredge := filepath.Join(t.TempDir(), "dredge")
	run(t, "go", "build", "-ldflags", "-s -w", "-o", dredge, "../cmd/dredge")
	for _, kind := range []string{"Deployment", "CronJob"} {
		t.Run(kind, func(t *testing.T) { testChart(t, dredge, kind) })
	}
	t.Run("systemd", func(t *testing.T) { testUnits(t, dredge) })
}

const sampleWarehouse = "../cmd/dredge/internal/demo/warehouse"

// maintain runs the real command on a deployment's arguments, and returns its summary. A
// watch is moved to a free port on loopback, asked for these paths, and stopped.
func maintain(t *testing.T, dredge string, args []string, paths ...string) string {
	t.Helper()
	if !slices.Contains(args, "--watch") {
		return run(t, dredge, args...)
	}
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "--listen=") })
	command := exec.CommandContext(t.Context(), dredge, append(args, "--listen=127.0.0.1:0")...)
	var summary, log strings.Builder
	command.Stdout = &summary
	stderr, err := command.StderrPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	served := false
	for lines := bufio.NewScanner(io.TeeReader(stderr, &log)); lines.Scan(); {
		if slices.Contains(args, "--log_format=json") && !json.Valid(lines.Bytes()) {
			t.Errorf("the log has a line that is not JSON: %s", lines.Text())
		}
		if address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(lines.Text()); address != "" && !served {
			served = true
			for _, path := range paths {
				get(t, "http://"+address+path)
			}
			if err := command.Process.Signal(syscall.SIGTERM); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := command.Wait(); err != nil || !served {
		t.Fatalf("%q should serve, and stop cleanly: %v\n%s", args, err, &log)
	}
	return summary.String()
}

// at follows keys, and the first item of each list on the way, through a manifest.
func at(value any, keys ...string) any {
	for _, key := range keys {
		if list, ok := value.([]any); ok {
			value = list[0]
		}
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

const chart = "helm/dredge"

// render returns the chart's manifests by their kind.
func render(t *testing.T, args ...string) map[string]any {
	t.Helper()
	run(t, "helm", append([]string{"lint", "--strict", chart}, args...)...)
	manifests := map[string]any{}
	decoder := yaml.NewDecoder(strings.NewReader(run(t, "helm", append([]string{"template", "lake", chart}, args...)...)))
	for {
		var manifest map[string]any
		if err := decoder.Decode(&manifest); errors.Is(err, io.EOF) {
			return manifests
		} else if err != nil {
			t.Fatal(err)
		}
		manifests[manifest["kind"].(string)] = manifest
	}
}

func testChart(t *testing.T, dredge, kind string) {
	t.Setenv("LAKE_SECRET", "not-a-secret")
	for name, values := range map[string][]string{"defaults": nil, "every value": {"--values", "testdata/values.yaml", "--set", fmt.Sprint("dryRun=", kind == "CronJob")}} {
		manifests := render(t, append(values, "--set", "kind="+kind+",image=registry.example/dredge:v1,warehouse="+copyOf(t, sampleWarehouse))...)
		if (manifests["Deployment"] != nil) == (manifests["CronJob"] != nil) || (manifests["Service"] != nil) != (kind == "Deployment") {
			t.Fatalf("%s: the manifests are %v", name, manifests)
		}
		pod := at(manifests[kind], "spec", "template", "spec")
		if kind == "CronJob" {
			pod = at(manifests[kind], "spec", "jobTemplate", "spec", "template", "spec")
		}
		container := at(pod, "containers")
		if at(pod, "securityContext", "runAsNonRoot") != true || at(container, "securityContext", "readOnlyRootFilesystem") != true {
			t.Errorf("%s: the pod is not confined: %v", name, pod)
		}
		if at(pod, "volumes", "configMap", "name") != at(manifests["ConfigMap"], "metadata", "name") ||
			at(pod, "serviceAccountName") != at(manifests["ServiceAccount"], "metadata", "name") {
			t.Errorf("%s: the pod names what the chart does not make: %v", name, pod)
		}

		// A folder stands in for the ConfigMap's volume.
		mounted := t.TempDir()
		for file, content := range at(manifests["ConfigMap"], "data").(map[string]any) {
			write(t, filepath.Join(mounted, file), content.(string))
		}
		var args []string
		for _, arg := range at(container, "args").([]any) {
			args = append(args, strings.Replace(arg.(string), at(container, "volumeMounts", "mountPath").(string), mounted, 1))
		}
		if values != nil && (slices.Contains(args, "--dry_run") != (kind == "CronJob") || !slices.Contains(args, "--catalog_conf=s3.connection.timeout=2000000")) {
			t.Errorf("%s: the arguments are %q", name, args)
		}
		if kind == "Deployment" {
			if port := at(container, "ports", "containerPort"); port != 9464 || !slices.Contains(args, "--listen=:9464") || !slices.Contains(args, "--watch") {
				t.Errorf("%s: port %v is probed, and the arguments are %q", name, port, args)
			}
			maintain(t, dredge, args, "/", "/metrics", at(container, "livenessProbe", "httpGet", "path").(string))
		} else if summary := maintain(t, dredge, args); !strings.Contains(summary, "shop.orders") || strings.Contains(summary, "busy shop") != (values != nil) {
			t.Errorf("%s: the summary should name the table, and any rule:\n%s", name, summary)
		}
	}
}

func TestInteropChartRefusesSlips(t *testing.T) {
	for slip, want := range map[string]string{
		"warehouse=":                          "set warehouse",
		"image=":                              "set image",
		"kind=Cronjob":                        "CronJob",
		"dryRun=true":                         "CronJob",
		"dryrun=true":                         "dryrun",
		`catalogConf.s3\.secret-key=hunter2`:  "${env:NAME}",
		`catalogConf.jdbc\.password=12345678`: "${env:NAME}",
	} {
		output, err := exec.Command("helm", "template", chart, "--set", "image=i,warehouse=/w", "--set", slip).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s should be refused with %q: %v\n%s", slip, want, err, output)
		}
	}
}

func testUnits(t *testing.T, dredge string) {
	units := copyOf(t, "systemd")
	for _, name := range []string{"dredge-maintain.service", "dredge-watch.service"} {
		unit := strings.ReplaceAll(read(t, filepath.Join(units, name)), "/usr/local/bin/dredge", dredge)
		path := write(t, filepath.Join(units, name), unit)
		// An unknown key is only a warning.
		if complaints := run(t, "systemd-analyze", "verify", path, filepath.Join(units, "dredge-maintain.timer")); complaints != "" {
			t.Errorf("%s: %s", name, complaints)
		}
		// A service without hardening scores 96 of 100.
		run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", path)

		environment := map[string]string{"WAREHOUSE": copyOf(t, sampleWarehouse), "FLAGS": "--database shop"}
		line := regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(unit)[1]
		words := strings.Fields(os.Expand(line, func(name string) string { return environment[name] }))
		maintain(t, words[0], words[1:], "/healthz")
	}
}
