package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// s3Driver is the driver for S3 and for servers that imitate it.
type s3Driver struct {
	client     *s3.Client
	session    session
	httpClient *http.Client
	oss        bool
	// keyNames are the settings with the access key, the secret key and the session token.
	keyNames      [3]string
	encryption    types.ServerSideEncryption
	encryptionKey *string
	// regions holds the region of each bucket that turned out to be in another.
	regions   sync.Map
	unordered atomic.Bool
	// forbidding holds the OSS buckets that have been seen to refuse an overwrite.
	forbidding sync.Map

	guardLock   sync.Mutex
	deleteGuard deleteGuard
}

func s3Entry(key string, size *int64, etag *string, modified *time.Time) Entry {
	at := aws.ToTime(modified)
	return Entry{Name: key, Detailed: true, Size: aws.ToInt64(size), Modified: at, Version: s3Version([]byte(aws.ToString(etag)), at)}
}

// s3Version is the ETag and the time, because an ETag alone stays the same when
// the same bytes are written again. HEAD gives whole seconds only.
func s3Version(etag []byte, modified time.Time) string {
	version := append(append(make([]byte, 0, 64), bytes.Trim(etag, `"`)...), '@')
	return string(strconv.AppendInt(version, modified.Unix(), 10))
}

func etagOf(version string) *string {
	if version == "" {
		return nil
	}
	etag, _, _ := strings.Cut(version, "@")
	return &etag
}

// quoted spells an ETag for a header. In the XML of a batch it goes without quotes.
func quoted(etag *string) *string {
	if etag == nil {
		return nil
	}
	return aws.String(`"` + *etag + `"`)
}

// in sends a request to the bucket's region.
func (d *s3Driver) in(bucket string) func(*s3.Options) {
	return func(o *s3.Options) {
		if region, ok := d.regions.Load(bucket); ok {
			o.Region = region.(string)
		}
	}
}

// isDirectoryBucket knows the names of such a bucket and of its access points.
func isDirectoryBucket(name string) bool {
	return strings.HasSuffix(name, "--x-s3") || strings.HasSuffix(name, "--xa-s3")
}

func (d *s3Driver) list(ctx context.Context, query objectQuery) (Page, error) {
	if isDirectoryBucket(query.bucket) {
		return Page{}, fmt.Errorf("a directory bucket does not list in order: %w", errors.ErrUnsupported)
	}
	var plain plainEntries
	reply, err := d.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
		Bucket:            &query.bucket,
		Prefix:            optional(query.prefix),
		Delimiter:         optional(query.delimiter),
		StartAfter:        optional(query.after),
		ContinuationToken: optional(query.token),
		MaxKeys:           aws.Int32(int32(query.limit)),
		EncodingType:      types.EncodingTypeUrl, // XML cannot carry every name.
	}, d.in(query.bucket), takeEntries(&plain))
	if err != nil {
		return Page{}, d.explain(err, query.bucket, "s3:ListBucket")
	}
	page := Page{Entries: plain.objects}
	if aws.ToBool(reply.IsTruncated) {
		page.Next = aws.ToString(reply.NextContinuationToken)
	}
	if decoded, err := url.PathUnescape(page.Next); err == nil && d.oss && reply.EncodingType == types.EncodingTypeUrl {
		page.Next = decoded // Unlike S3, OSS encodes that too.
	}
	if reply.IsTruncated == nil || *reply.IsTruncated && page.Next == "" {
		return Page{}, errors.New("the reply is not a version 2 S3 listing: check the endpoint")
	}
	for _, item := range reply.Contents {
		page.Entries = append(page.Entries, s3Entry(aws.ToString(item.Key), item.Size, item.ETag, item.LastModified))
	}
	objects := len(page.Entries)
	page.Entries = append(page.Entries, plain.folders...)
	for _, prefix := range reply.CommonPrefixes {
		page.Entries = append(page.Entries, Entry{Name: aws.ToString(prefix.Prefix), Kind: Dir})
	}
	for i := range page.Entries {
		if page.Entries[i].Name, err = decodeKey(page.Entries[i].Name, reply.EncodingType); err != nil {
			return Page{}, err
		}
	}
	raw, ok := awsmiddleware.GetRawResponse(reply.ResultMetadata).(*smithyhttp.Response)
	if ok && strings.HasPrefix(raw.Header.Get("Server"), "SeaweedFS") || !slices.IsSortedFunc(page.Entries[:objects], byName) {
		d.unordered.Store(true)
	}
	return page, nil
}

// keepsOrder is false once the server has shown that it does not list in byte
// order. SeaweedFS sorts each directory by itself, and so has "b/c" before "b-1".
func (d *s3Driver) keepsOrder() bool { return !d.unordered.Load() }

// decodeKey goes by the reply, as not every server encodes when asked to.
func decodeKey(key string, encoding types.EncodingType) (string, error) {
	if encoding != types.EncodingTypeUrl {
		return key, nil
	}
	decoded, err := url.QueryUnescape(key)
	return decoded, failure("decode the listed name", key, err)
}

func (d *s3Driver) stat(ctx context.Context, obj object) (Entry, error) {
	reply, err := d.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &obj.bucket, Key: &obj.key}, d.in(obj.bucket))
	if err != nil {
		return Entry{}, d.explain(err, obj.bucket, "s3:GetObject and s3:ListBucket")
	}
	return s3Entry(obj.key, reply.ContentLength, reply.ETag, reply.LastModified), nil
}

func (d *s3Driver) read(ctx context.Context, obj object, offset, length int64) (io.ReadCloser, int64, error) {
	input := &s3.GetObjectInput{Bucket: &obj.bucket, Key: &obj.key}
	if length >= 0 {
		input.Range = aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	}
	reply, err := d.client.GetObject(ctx, input, d.in(obj.bucket), func(o *s3.Options) {
		if d.oss { // OSS otherwise answers a range past the end with the whole object.
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("x-oss-range-behavior", "standard"))
		}
	})
	if err != nil {
		return nil, 0, d.explain(err, obj.bucket, "s3:GetObject and s3:ListBucket")
	}
	if offset > 0 && reply.ContentRange == nil {
		closeReader(reply.Body)
		return nil, 0, errors.New("the server ignored the byte range")
	}
	if reply.ContentLength == nil {
		return reply.Body, -1, nil
	}
	return reply.Body, *reply.ContentLength, nil
}

// explain classifies the error of a request.
func (d *s3Driver) explain(err error, bucket, permission string) error {
	if err == nil {
		return nil
	}
	if renewal := failedRenewal(err); renewal != nil {
		// The answer is not S3's: a 404 from it does not mean that the file is absent.
		class := d.explainReply(renewal, bucket, permission)
		if !retriable(class) {
			class = ErrDenied
		}
		return classified(class, "the AWS credentials could not be renewed: %s", brief(renewal))
	}
	return d.explainReply(err, bucket, permission)
}

// failedRenewal returns the error of a request that the SDK made on the way to
// ours, to a service that issues credentials, or nil.
func failedRenewal(err error) error {
	if ours, ok := errors.AsType[*smithy.OperationError](err); ok {
		if other, ok := errors.AsType[*smithy.OperationError](ours.Err); ok && other.ServiceID != s3.ServiceID {
			return other
		}
	}
	return nil
}

func (d *s3Driver) explainReply(err error, bucket, permission string) error {
	var status int
	if replyErr, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && replyErr.Response != nil && replyErr.Response.Response != nil {
		status = replyErr.HTTPStatusCode()
		region := replyErr.Response.Header.Get("X-Amz-Bucket-Region")
		if (status == http.StatusMovedPermanently || status == http.StatusBadRequest) && region != "" && region != d.client.Options().Region {
			d.regions.Store(bucket, region)
			return classified(ErrUnavailable, "the bucket is in region %s: set s3.region and s3.endpoint to match", oneLine(region))
		}
	}
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return d.codeError(status, apiErr.ErrorCode(), apiErr.ErrorMessage(), permission)
	}
	if status >= http.StatusMultipleChoices {
		return statusError(status, http.StatusText(status), permission)
	}
	return transportError(err)
}

// codeError has a request sent again if a catalog's token may have lapsed. The reply to a HEAD
// has only a status, which for that is 400 on S3, and on OSS the same 403 as for any denial.
func (d *s3Driver) codeError(status int, code, message, permission string) error {
	err, expired := s3CodeError(status, code, message, permission), slices.Contains(expiredCodes, code) || code == "BadRequest"
	if (expired || status == http.StatusForbidden) && d.session.token.renew(expired) {
		return classified(ErrUnavailable, "the catalog's token for the table was not accepted: %s", err)
	}
	return err
}

// expiredCodes are S3's and OSS's for temporary keys that have lapsed.
var expiredCodes = []string{"ExpiredToken", "TokenRefreshRequired", "SecurityTokenExpired"}

func hasS3Code(err error, code string) bool {
	apiErr, ok := errors.AsType[smithy.APIError](err)
	return ok && apiErr.ErrorCode() == code
}

// s3CodeError goes by the code first, since an error can come inside a 200 reply.
func s3CodeError(status int, code, message, permission string) error {
	message = code + ": " + message
	if _, known := retry.DefaultThrottleErrorCodes[code]; known || code == "TooManyRequests" {
		return classified(ErrThrottled, "%s: %s", ErrThrottled, oneLine(message))
	}
	if slices.Contains(expiredCodes, code) {
		return classified(ErrDenied, "the credentials were rejected: %s; give new temporary keys", oneLine(message))
	}
	switch code {
	case "NoSuchBucket":
		return errNoBucket
	case "NoSuchKey", "NoSuchVersion", "NoSuchUpload":
		return ErrNotFound
	case "PreconditionFailed", "FileAlreadyExists":
		return errPrecondition
	case "InvalidRange":
		return io.EOF
	case "InternalError", "RequestTimeout", "OperationAborted", "ConditionalRequestConflict", "BadDigest":
		return classified(ErrUnavailable, "%s: %s", ErrUnavailable, oneLine(message))
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidSecurityToken", "RequestTimeTooSkewed":
		return classified(ErrDenied, "the credentials were rejected: %s", oneLine(message))
	case "InvalidObjectState": // A 403 that no permission lifts.
		return classified(nil, "the object is archived, and S3 must restore it before it can be read or copied: %s", oneLine(message))
	case "AccessDenied":
		status = http.StatusForbidden
	case "ServiceUnavailable":
		status = http.StatusServiceUnavailable
	case "NotImplemented", "MalformedXML":
		return classified(errors.ErrUnsupported, "the server does not understand the request: %s", oneLine(message))
	}
	return statusError(status, message, permission)
}
