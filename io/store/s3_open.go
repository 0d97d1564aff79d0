package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
)

// Hadoop's settings for S3 and OSS, as [settingName] spells them.
const (
	s3Endpoint      = "s3.endpoint"
	s3Region        = "s3.region"
	s3PathStyle     = "s3.path.style.access"
	s3UseTLS        = "s3.connection.ssl.enabled"
	s3AccessKey     = "s3.access.key"
	s3SecretKey     = "s3.secret.key"
	s3SessionToken  = "s3.session.token"
	s3Provider      = "s3.aws.credentials.provider"
	s3Role          = "s3.assumed.role.arn"
	s3RoleEndpoint  = "s3.assumed.role.sts.endpoint"
	s3Encryption    = "s3.encryption.algorithm"
	s3EncryptionKey = "s3.encryption.key"

	ossEndpoint     = "oss.endpoint"
	ossRegion       = "oss.region"
	ossAccessKey    = "oss.accesskeyid"
	ossSecretKey    = "oss.accesskeysecret"
	ossSessionToken = "oss.securitytoken"
	ossPathStyle    = "oss.sld.enabled"

	ossEncryption     = "oss.server.side.encryption"
	ossEncryptionKey  = "oss.server.side.encryption.key.id"
	ossDataEncryption = "oss.server.side.data.encryption"
	ossAlgorithm      = "oss.server.side.encryption.algorithm"
)

var (
	s3Settings = []string{
		s3Endpoint, s3Region, s3PathStyle, s3UseTLS, s3AccessKey, s3SecretKey, s3SessionToken,
		s3Provider, s3Role, s3RoleEndpoint, s3Encryption, s3EncryptionKey,
	}
	ossSettings = []string{
		ossEndpoint, ossRegion, ossAccessKey, ossSecretKey, ossSessionToken, ossPathStyle,
		ossEncryption, ossEncryptionKey, ossDataEncryption, ossAlgorithm,
	}
)

// credentialsTimeout bounds the search for credentials. Away from AWS it ends at
// a metadata address that does not answer.
const credentialsTimeout = 15 * time.Second

// renewEarly keeps credentials from expiring while a request is on its way. The SDK
// would use most kinds to their last instant, and a role's last only 15 minutes.
func renewEarly(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = max(o.ExpiryWindow, time.Minute) }

var regionInHost = regexp.MustCompile(`(?:^|[./])s3[.-](?:dualstack\.)?([a-z]{2}(?:-[a-z]+)+-\d)\.|(?:^|[./])oss-([a-z0-9-]+?)(?:-internal)?\.aliyuncs\.com`)

func openS3(ctx context.Context, s session, settings map[string]string) (driver, error) {
	if (settings[s3AccessKey] == "") != (settings[s3SecretKey] == "") {
		return nil, errors.New("give both s3.access-key and s3.secret-key, or neither")
	}
	return newS3(ctx, &s3Driver{session: s, keyNames: [...]string{s3AccessKey, s3SecretKey, s3SessionToken}}, settings)
}

// openOSS reaches Alibaba's OSS through its S3-compatible API.
func openOSS(ctx context.Context, s session, oss map[string]string) (driver, error) {
	if oss[ossEndpoint] == "" {
		return nil, errors.New("an oss: path needs the setting fs.oss.endpoint")
	}
	if cmp.Or(oss[ossEncryption], oss[ossEncryptionKey], oss[ossDataEncryption], oss[ossAlgorithm]) != "" {
		return nil, errors.New("the fs.oss.server-side-* settings are not supported: make that encryption the bucket's default, and leave them out")
	}
	if oss[ossAccessKey] == "" && oss[ossSecretKey] == "" {
		oss[ossAccessKey], oss[ossSecretKey], oss[ossSessionToken] = os.Getenv("OSS_ACCESS_KEY_ID"), os.Getenv("OSS_ACCESS_KEY_SECRET"), os.Getenv("OSS_SESSION_TOKEN")
	}
	if oss[ossAccessKey] == "" || oss[ossSecretKey] == "" { // Never fall back on AWS's credentials.
		return nil, classified(ErrDenied, "no OSS credentials: set fs.oss.accessKeyId and fs.oss.accessKeySecret")
	}
	if _, err := boolSetting(oss, ossPathStyle, false); err != nil {
		return nil, err
	}
	// No delete on OSS takes a condition, so none is sent, not even to find that out.
	d := &s3Driver{session: s, oss: true, deleteGuard: guardedByStat, keyNames: [...]string{ossAccessKey, ossSecretKey, ossSessionToken}}
	return newS3(ctx, d, map[string]string{
		s3Endpoint: oss[ossEndpoint], s3Region: oss[ossRegion], s3PathStyle: oss[ossPathStyle],
		s3AccessKey: oss[ossAccessKey], s3SecretKey: oss[ossSecretKey], s3SessionToken: oss[ossSessionToken],
	})
}

func newS3(ctx context.Context, d *s3Driver, settings map[string]string) (driver, error) {
	pathStyle, err := boolSetting(settings, s3PathStyle, false)
	if err != nil {
		return nil, err
	}
	endpoint, err := s3EndpointOf(settings)
	if err != nil {
		return nil, err
	}
	if d.encryption, d.encryptionKey, err = s3EncryptionOf(settings); err != nil {
		return nil, err
	}
	cfg, err := loadAWSConfig(ctx, settings)
	if err != nil {
		return nil, err
	}
	if d.httpClient, err = closableClient(cfg.HTTPClient); err != nil {
		return nil, err
	}
	d.client = s3.NewFromConfig(cfg, func(o *s3.Options) {
		if endpoint != nil {
			o.BaseEndpoint = endpoint
		}
		if d.session.token != nil && settings[s3AccessKey] != "" {
			o.Credentials = d.renewedKeys(o.Credentials)
		}
		if d.oss {
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		}
		o.UsePathStyle = pathStyle
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.HTTPClient = dateRecorder(func(req *http.Request) (*http.Response, error) {
			return d.httpClient.Do(withPlainBody(req))
		})
		// Many compatible servers reject the newer checksums. All take Content-MD5.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	})
	if base := aws.ToString(d.client.Options().BaseEndpoint); base == "" || strings.HasSuffix(strings.TrimSuffix(base, "/"), ".amazonaws.com") {
		d.deleteGuard = guardedByServer
	}
	return d, nil
}

// renewedKeys signs with the catalog's newest keys for the table, since an upload can
// outlast the token that it began with.
func (d *s3Driver) renewedKeys(first aws.CredentialsProvider) aws.CredentialsProvider {
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		keys, err := d.session.token.latest(ctx, d.keyNames[:])
		if err != nil || keys[d.keyNames[0]] == "" || keys[d.keyNames[1]] == "" {
			return first.Retrieve(ctx) // If they have lapsed, the next attempt reports the catalog's failure.
		}
		return aws.Credentials{AccessKeyID: keys[d.keyNames[0]], SecretAccessKey: keys[d.keyNames[1]], SessionToken: keys[d.keyNames[2]]}, nil
	})
}

// closableClient returns a client with the SDK's settings and rules for redirects.
// The SDK's own hides its transport, whose idle connections then cannot be closed.
func closableClient(sdk aws.HTTPClient) (*http.Client, error) {
	if buildable, ok := sdk.(*awshttp.BuildableClient); ok {
		if client, ok := buildable.Freeze().(*http.Client); ok {
			client.Transport = buildable.GetTransport()
			return client, nil
		}
	}
	return nil, fmt.Errorf("the AWS SDK gave a client of the unknown type %T", sdk)
}

func (d *s3Driver) closeIdle() { d.httpClient.CloseIdleConnections() }

// withPlainBody hides the WriteTo method of the SDK's request body. The SDK closes
// the body when the reply begins, after which that method fails; if net/http has yet
// to make its last read, it then drops the connection with the reply half read.
func withPlainBody(req *http.Request) *http.Request {
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = struct{ io.ReadCloser }{req.Body}
	}
	return req
}

// s3EndpointOf returns nil where the SDK knows best.
func s3EndpointOf(settings map[string]string) (*string, error) {
	useTLS, err := boolSetting(settings, s3UseTLS, true)
	if err != nil || settings[s3Endpoint] == "" {
		return nil, err
	}
	scheme := "https"
	if !useTLS {
		scheme = "http"
	}
	endpoint, err := parseEndpoint(settings[s3Endpoint], scheme)
	if err != nil || endpoint.Host == "s3.amazonaws.com" {
		return nil, err
	}
	return aws.String(endpoint.String()), nil
}

// s3EncryptionOf refuses what it cannot do, rather than write files in the clear.
func s3EncryptionOf(settings map[string]string) (method types.ServerSideEncryption, key *string, err error) {
	switch strings.ToUpper(settings[s3Encryption]) {
	case "":
		return "", nil, nil
	case "AES256":
		return types.ServerSideEncryptionAes256, nil, nil
	case "SSE-KMS":
		return types.ServerSideEncryptionAwsKms, optional(settings[s3EncryptionKey]), nil
	case "DSSE-KMS":
		return types.ServerSideEncryptionAwsKmsDsse, optional(settings[s3EncryptionKey]), nil
	}
	return "", nil, fmt.Errorf("%s=%s is not supported: AES256, SSE-KMS and DSSE-KMS are", s3Encryption, oneLine(settings[s3Encryption]))
}

func optional(value string) *string {
	if value == "" {
		return nil
	}
	return &value
}

func loadAWSConfig(ctx context.Context, settings map[string]string) (aws.Config, error) {
	region := settings[s3Region]
	if match := regionInHost.FindStringSubmatch(settings[s3Endpoint]); match != nil {
		region = cmp.Or(region, match[1], match[2])
	}
	options := []func(*config.LoadOptions) error{
		config.WithRegion(region),
		config.WithDefaultRegion("us-east-1"),
		config.WithLogger(logging.Nop{}),
		config.WithCredentialsCacheOptions(renewEarly),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(tuneTransport).
			WithDialerOptions(func(d *net.Dialer) { d.Timeout = dialTimeout })),
	}
	if settings[s3AccessKey] != "" {
		options = append(options, config.WithCredentialsProvider(
			credentials.NewStaticCredentialsProvider(settings[s3AccessKey], settings[s3SecretKey], settings[s3SessionToken])))
	}
	cfg, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return cfg, classified(nil, "load the AWS configuration: %s", brief(err))
	}
	// Of Java's provider classes, only these two do what the default chain does not.
	switch provider := settings[s3Provider]; {
	case strings.Contains(provider, "Anonymous") && !strings.Contains(provider, ","):
		cfg.Credentials = aws.AnonymousCredentials{}
		return cfg, nil
	case strings.Contains(provider, "AssumedRole"):
		if cfg.Credentials, err = assumeRole(cfg, settings); err != nil {
			return cfg, err
		}
	}
	return cfg, checkAWSCredentials(ctx, cfg.Credentials)
}

func assumeRole(cfg aws.Config, settings map[string]string) (aws.CredentialsProvider, error) {
	if settings[s3Role] == "" {
		return nil, fmt.Errorf("%s calls for %s, which is not set", s3Provider, s3Role)
	}
	if settings[s3RoleEndpoint] != "" {
		endpoint, err := parseEndpoint(settings[s3RoleEndpoint], "https")
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s3RoleEndpoint, err)
		}
		cfg.BaseEndpoint = aws.String(endpoint.String())
	}
	return aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), settings[s3Role]), renewEarly), nil
}

func checkAWSCredentials(ctx context.Context, provider aws.CredentialsProvider) error {
	bounded, cancel := context.WithTimeout(ctx, credentialsTimeout)
	defer cancel()
	found, err := provider.Retrieve(bounded)
	if err == nil {
		// A catalog's keys are hidden already, and only until they expire.
		for _, secret := range []string{found.SecretAccessKey, found.SessionToken} {
			if Redact(secret) != redacted {
				hide(secret)
			}
		}
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	cause := brief(err)
	if strings.Contains(cause, "IMDS") { // The end of the chain, so all before it found nothing.
		cause = "none in the environment, the shared files or an instance role"
	}
	return classified(ErrDenied, "no usable AWS credentials (%s): set AWS_PROFILE, or s3.access-key and s3.secret-key", cause)
}
