//go:build interop

// Package browser drives headless Chromium through ChromeDriver, by the W3C's WebDriver
// protocol. It needs chromedriver on the PATH, and a browser that chromedriver finds.
package browser

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"testing"
)

// Keys that have no character, for [Browser.Press].
const (
	Tab   = "\ue004"
	Enter = "\ue007"
)

type object = map[string]any

// Browser is one window. Its methods end the test if they fail.
type Browser struct {
	t   *testing.T
	url string
}

// Start opens a browser until the test ends. It can reach only 127.0.0.1 and files.
func Start(t *testing.T) *Browser {
	t.Helper()
	b := &Browser{t, "http://127.0.0.1:" + startDriver(t)}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--remote-debugging-pipe", // Chromium then ends when ChromeDriver does.
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root without it.
	}
	var session struct{ SessionID string }
	b.call(http.MethodPost, "/session", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"args": args},
		"goog:loggingPrefs":  object{"browser": "WARNING"},
		"timeouts":           object{"script": nil},
	}}}, &session)
	b.url += "/session/" + session.SessionID
	t.Cleanup(func() { b.call(http.MethodDelete, "", object{}, nil) })
	return b
}

func startDriver(t *testing.T) (port string) {
	t.Helper()
	if _, err := exec.LookPath("chromedriver"); err != nil {
		t.Fatalf("on Debian, install chromium-driver: %v", err)
	}
	// A test that times out never cleans up. So the shell ends the driver, which listens on
	// loopback only, once this process no longer holds the shell's input.
	driver := exec.Command("sh", "-c", `chromedriver --port=0 & exec >&-; read -r _; kill $!; wait`)
	input, inputErr := driver.StdinPipe()
	output, outputErr := driver.StdoutPipe()
	if err := cmp.Or(inputErr, outputErr, driver.Start()); err != nil {
		t.Fatalf("start ChromeDriver: %v", err)
	}
	t.Cleanup(func() {
		_ = input.Close()
		_ = driver.Wait()
	})
	started := regexp.MustCompile(`started successfully on port (\d+)`)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if match := started.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return match[1]
		}
	}
	t.Fatal("ChromeDriver ended without naming its port")
	return ""
}

// For returns the same window for a subtest.
func (b *Browser) For(t *testing.T) *Browser { return &Browser{t, b.url} }

func (b *Browser) call(method, path string, parameters object, result any) {
	b.t.Helper()
	check := func(err error) {
		b.t.Helper()
		if err != nil {
			b.t.Fatalf("%s %v: %v", path, parameters, err)
		}
	}
	body, err := json.Marshal(parameters)
	check(err)
	request, err := http.NewRequest(method, b.url+path, bytes.NewReader(body))
	check(err)
	response, err := http.DefaultClient.Do(request)
	check(err)
	defer func() { _ = response.Body.Close() }()
	var reply struct{ Value json.RawMessage }
	check(json.NewDecoder(response.Body).Decode(&reply))
	if response.StatusCode != http.StatusOK {
		b.t.Fatalf("%s %v: %.500s", path, parameters, reply.Value)
	}
	if result != nil {
		check(json.Unmarshal(reply.Value, result))
	}
}

func (b *Browser) post(path string, parameters object, result any) {
	b.t.Helper()
	b.call(http.MethodPost, path, parameters, result)
}

// Screen sets the size of the window's content, and the colour scheme: "light" or "dark".
func (b *Browser) Screen(width, height int, scheme string) {
	b.t.Helper()
	b.post("/goog/cdp/execute", object{"cmd": "Emulation.setDeviceMetricsOverride", "params": object{
		"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false,
	}}, nil)
	b.post("/goog/cdp/execute", object{"cmd": "Emulation.setEmulatedMedia", "params": object{
		"features": []object{{"name": "prefers-color-scheme", "value": scheme}},
	}}, nil)
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.post("/url", object{"url": url}, nil)
}

// Back presses the back button.
func (b *Browser) Back() {
	b.t.Helper()
	b.post("/back", object{}, nil)
}

// Eval returns the value of a JavaScript expression as text, after waiting for it if it is a promise.
func (b *Browser) Eval(expression string) (value string) {
	b.t.Helper()
	b.post("/execute/sync", object{"script": "return Promise.resolve(" + expression + ").then(String)", "args": []any{}}, &value)
	return value
}

func (b *Browser) element(selector string) (path string) {
	b.t.Helper()
	var reference map[string]string
	b.post("/element", object{"using": "css selector", "value": selector}, &reference)
	return "/element/" + reference["element-6066-11e4-a52e-4f735466cecf"]
}

// Click clicks the first element that matches a CSS selector, and waits for any page that this loads.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.post(b.element(selector)+"/click", object{}, nil)
}

// Press types each key in turn into whatever has the focus.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	var actions []object
	for _, key := range keys {
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	b.post("/actions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": actions}}}, nil)
}

// Complaints returns the console's warnings and errors since the last call. They include
// whatever a content security policy has blocked.
func (b *Browser) Complaints() (messages []string) {
	b.t.Helper()
	var entries []struct{ Message string }
	b.post("/se/log", object{"type": "browser"}, &entries)
	for _, entry := range entries {
		messages = append(messages, entry.Message)
	}
	return messages
}

// Screenshot returns what the window shows, as a PNG file.
func (b *Browser) Screenshot() (png []byte) {
	b.t.Helper()
	b.call(http.MethodGet, "/screenshot", object{}, &png)
	return png
}
