//go:build interop

// Package seaweed runs SeaweedFS, a real S3-compatible server, on loopback. It
// installs the server from conda-forge, for which it needs micromamba.
package seaweed

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
)

const (
	release      = "seaweedfs=4.18"
	bucket       = "lake"
	accessKey    = "seaweed-access-key"
	secretKey    = "seaweed-secret-key"
	startTimeout = 2 * time.Minute
	// Tests do not act as the administrator, whose writes create absent buckets.
	identities = `{"identities": [
		{"name": "admin", "actions": ["Admin"], "credentials": [{"accessKey": "admin", "secretKey": "` + secretKey + `"}]},
		{"name": "dredge", "actions": ["Read", "Write", "List"], "credentials": [{"accessKey": "` + accessKey + `", "secretKey": "` + secretKey + `"}]}]}`
)

// Server is a SeaweedFS with one bucket. It checks signatures.
type Server struct {
	// Root is the canonical path of the bucket, which starts empty.
	Root string
	// URL is the S3 endpoint.
	URL    string
	Config store.Config
	client *s3.Client
}

// Start runs a server until the test ends. A new one holds back an early write for
// about 15 seconds, so subtests should share one.
func Start(t testing.TB) *Server {
	t.Helper()
	prefix, err := oracle.Install("seaweedfs", release, install)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	port, exited := launch(t, filepath.Join(prefix, "env", "bin", "weed"), dir)
	s := &Server{Root: "s3://" + bucket, URL: fmt.Sprintf("http://127.0.0.1:%d", port), Config: storetest.Config(t)}
	s.Config.RetryDelay = 10 * time.Millisecond
	s.Config.Settings = map[string]string{
		"s3.endpoint": s.URL, "s3.path.style.access": "true", "s3.access-key": accessKey, "s3.secret-key": secretKey,
	}
	s.client = s3.New(s3.Options{
		BaseEndpoint: &s.URL, UsePathStyle: true, Region: "us-east-1", Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider("admin", secretKey, ""),
	})
	if err := s.awaitWritable(t, exited); err != nil {
		log, _ := os.ReadFile(filepath.Join(dir, "log"))
		t.Fatalf("SeaweedFS did not start: %v\n%s", err, log)
	}
	return s
}

// Install downloads the server, for a test that will start it where nothing can be downloaded.
func Install() error {
	_, err := oracle.Install("seaweedfs", release, install)
	return err
}

func install(dir string) error {
	cmd := exec.Command("micromamba", "create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"), "--channel", "conda-forge", release)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func launch(t testing.TB, weed, dir string) (s3Port int, exited <-chan struct{}) {
	if err := os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600); err != nil {
		t.Fatal(err)
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }() // The server has its own copy.
	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0",
		"-filer", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
	}
	flags := []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"}
	ports := freePorts(t, len(flags))
	for i, flag := range flags {
		args = append(args, fmt.Sprintf("-%s=%d", flag, ports[i]))
	}
	cmd := exec.Command(weed, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = []string{"HOME=" + dir, "TMPDIR=" + dir}
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // It is killed, or its log says why it stopped.
		close(done)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-done
		for i, flag := range flags { // No flag moves these sockets.
			if part, ok := strings.CutSuffix(flag, ".port.grpc"); ok {
				_ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, ports[i]))
			}
		}
	})
	return ports[0], done
}

func freePorts(t testing.TB, n int) []int {
	ports := make([]int, n)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = listener.Close() }() // Held until all are chosen, so that they differ.
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports
}

func (s *Server) awaitWritable(t testing.TB, exited <-chan struct{}) error {
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	for {
		_, err := s.client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: aws.String(bucket)})
		if err == nil {
			return store.ProbeCreate(ctx, storetest.Open(t, s.Config), s.Root)
		}
		select {
		case <-ctx.Done():
			return err
		case <-exited:
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// EnableVersioning makes the bucket keep deleted versions from now on.
func (s *Server) EnableVersioning(t testing.TB) {
	t.Helper()
	_, err := s.client.PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
		Bucket:                  aws.String(bucket),
		VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
	})
	if err != nil {
		t.Fatal(err)
	}
}

// Upload copies a directory's files below root. They are all new to the server,
// which does not let a client set their times.
func (s *Server) Upload(t testing.TB, localDir, root string) {
	t.Helper()
	st := storetest.Open(t, s.Config)
	storetest.WalkFiles(t, localDir, root, func(path string, data []byte, _ time.Time) {
		if err := st.WriteFile(t.Context(), path, data, store.Overwrite); err != nil {
			t.Fatal(err)
		}
	})
}
