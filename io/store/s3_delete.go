package store

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// s3DeleteBatch is well under the 1,000 keys that S3 takes. Each key counts as a
// write, so a few full batches at once would exceed a prefix's rate.
const s3DeleteBatch = 200

const s3DeletePermission = "s3:DeleteObject and s3:GetObject"

// deleteGuard says who keeps a delete from taking a file that has changed.
type deleteGuard uint8

const (
	guardUnknown deleteGuard = iota
	// guardedByServer sends each key's ETag with the batch.
	guardedByServer
	// guardedByStat looks at each file just before, for servers that ignore ETags.
	guardedByStat
)

func (d *s3Driver) delete(ctx context.Context, bucket string, targets []Target) []error {
	errs := make([]error, len(targets))
	var places []int
	var batch []types.ObjectIdentifier
	for i, target := range targets {
		obj := object{bucket, target.Path}
		etag, pending, err := d.guard(ctx, obj, target.Version)
		switch {
		case !pending:
			errs[i] = err
		case fitsXML(obj.key):
			places, batch = append(places, i), append(batch, types.ObjectIdentifier{Key: &obj.key, ETag: etag})
		default:
			errs[i] = d.deleteOne(ctx, obj, etag)
		}
	}
	if len(batch) > 0 {
		for i, err := range d.deleteBatch(ctx, bucket, batch) {
			errs[places[i]] = err
		}
	}
	return errs
}

// guard returns the ETag to send with a delete, or, with pending false, the
// delete's result.
func (d *s3Driver) guard(ctx context.Context, obj object, version string) (etag *string, pending bool, err error) {
	if version == "" {
		return nil, true, nil
	}
	d.guardLock.Lock()
	if d.deleteGuard == guardUnknown && fitsXML(obj.key) {
		defer d.guardLock.Unlock()
		return d.learnGuard(ctx, obj, version)
	}
	guard := d.deleteGuard
	d.guardLock.Unlock()
	if guard == guardedByServer {
		return etagOf(version), true, nil
	}
	err = d.requireVersion(ctx, obj, version)
	return nil, err == nil, err
}

// learnGuard finds out, without writing anything, whether a server other than
// AWS honours ETags in a batch. It checks that the first file is due to go, and
// asks to delete it under a wrong ETag. A server that does so ignores them.
func (d *s3Driver) learnGuard(ctx context.Context, obj object, version string) (etag *string, pending bool, err error) {
	if err := d.requireVersion(ctx, obj, version); err != nil {
		return nil, false, err
	}
	if err := d.session.limiter.wait(ctx); err != nil {
		return nil, false, err
	}
	wrong := etagOf(strings.Repeat("0", 32))
	switch err := d.deleteBatch(ctx, obj.bucket, []types.ObjectIdentifier{{Key: &obj.key, ETag: wrong}})[0]; {
	case errors.Is(err, ErrChanged):
		return d.confirmGuard(ctx, obj, version)
	case err == nil, errors.Is(err, errors.ErrUnsupported):
		d.deleteGuard = guardedByStat
		return nil, err != nil, nil
	default:
		return nil, false, err
	}
}

// confirmGuard deletes the first file under its right ETag. A server that refuses
// that too, of a file that has not changed, spells ETags in another way.
func (d *s3Driver) confirmGuard(ctx context.Context, obj object, version string) (etag *string, pending bool, err error) {
	if err := d.session.limiter.wait(ctx); err != nil {
		return nil, false, err
	}
	err = d.deleteBatch(ctx, obj.bucket, []types.ObjectIdentifier{{Key: &obj.key, ETag: etagOf(version)}})[0]
	if err == nil {
		d.deleteGuard = guardedByServer
	} else if errors.Is(err, ErrChanged) {
		if err = d.requireVersion(ctx, obj, version); err == nil {
			d.deleteGuard = guardedByStat
			return nil, true, nil
		}
	}
	return nil, false, err
}

func (d *s3Driver) requireVersion(ctx context.Context, obj object, version string) error {
	if err := d.session.limiter.wait(ctx); err != nil {
		return err
	}
	return within(ctx, requestTimeout, func(ctx context.Context) error {
		entry, err := d.stat(ctx, obj)
		if err == nil && entry.Version != version {
			return ErrChanged
		}
		return err
	})
}

// fitsXML reports whether a key survives a batch request. An encoder replaces
// what XML cannot carry, and the result would be the name of another object.
func fitsXML(key string) bool {
	return !strings.ContainsFunc(key, func(r rune) bool {
		return r < ' ' || r == utf8.RuneError || r == 0xFFFE || r == 0xFFFF
	})
}

func (d *s3Driver) deleteOne(ctx context.Context, obj object, etag *string) error {
	return within(ctx, requestTimeout, func(ctx context.Context) error {
		_, err := d.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &obj.bucket, Key: &obj.key, IfMatch: quoted(etag)}, d.in(obj.bucket))
		return onPrecondition(d.explain(err, obj.bucket, s3DeletePermission), ErrChanged)
	})
}

// deleteBatch never sends a version id, which would delete for good. A key counts
// as deleted only if the reply says so.
func (d *s3Driver) deleteBatch(ctx context.Context, bucket string, batch []types.ObjectIdentifier) []error {
	var reply *s3.DeleteObjectsOutput
	var aboutOneKey bool
	err := within(ctx, requestTimeout, func(ctx context.Context) (err error) {
		reply, err = d.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &bucket, Delete: &types.Delete{Objects: batch}}, d.in(bucket), withContentMD5)
		if aboutOneKey = hasS3Code(err, "NoSuchKey") || hasS3Code(err, "PreconditionFailed"); aboutOneKey {
			return onPrecondition(d.explain(err, bucket, s3DeletePermission), ErrChanged)
		}
		return aboutBucket(d.explain(err, bucket, s3DeletePermission))
	})
	if aboutOneKey && len(batch) > 1 {
		return d.deleteSingly(ctx, bucket, batch)
	}
	errs := slices.Repeat([]error{err}, len(batch))
	if err != nil {
		return errs
	}
	results := make(map[string]error, len(batch))
	for _, deleted := range reply.Deleted {
		results[aws.ToString(deleted.Key)] = nil
	}
	for _, failed := range reply.Errors {
		err := d.codeError(http.StatusOK, aws.ToString(failed.Code), aws.ToString(failed.Message), s3DeletePermission)
		results[aws.ToString(failed.Key)] = onPrecondition(err, ErrChanged)
	}
	for i, item := range batch {
		var answered bool
		if errs[i], answered = results[*item.Key]; !answered {
			errs[i] = classified(ErrUnavailable, "the reply to the batch does not mention the file")
		}
	}
	return errs
}

// deleteSingly follows a batch that was rejected whole for the condition of one
// key, which the reply does not name.
func (d *s3Driver) deleteSingly(ctx context.Context, bucket string, batch []types.ObjectIdentifier) []error {
	errs := make([]error, len(batch))
	for i := range batch {
		if errs[i] = d.session.limiter.wait(ctx); errs[i] == nil {
			errs[i] = d.deleteBatch(ctx, bucket, batch[i:i+1])[0]
		}
	}
	return errs
}

// withContentMD5 swaps the SDK's CRC32 for the checksum that every server accepts.
func withContentMD5(o *s3.Options) {
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		// Should the SDK rename the step, both checksums are sent, which S3 allows.
		_, _ = stack.Finalize.Remove("AWSChecksum:ComputeInputPayloadChecksum")
		return smithyhttp.AddContentChecksumMiddleware(stack)
	})
}
