package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
)

// s3MaxCopy is the largest object that one CopyObject takes.
const s3MaxCopy = 5 << 30

func (d *s3Driver) recovery(ctx context.Context, bucket string) (Recovery, error) {
	reply, err := d.client.GetBucketVersioning(ctx, &s3.GetBucketVersioningInput{Bucket: &bucket}, d.in(bucket))
	switch {
	case err != nil:
		return Recovery{}, d.explain(err, bucket, "s3:GetBucketVersioning")
	case reply.Status == types.BucketVersioningStatusEnabled:
		return Recovery{Kind: RecoveryVersioning}, nil
	}
	return Recovery{Kind: RecoveryNone}, nil
}

// restore copies the version back. To remove the delete marker instead would
// bring back whichever version is newest, and needs the right to delete for good.
func (d *s3Driver) restore(ctx context.Context, obj object, version string) error {
	found, err := d.findVersion(ctx, obj, version)
	if err != nil {
		return err
	}
	if aws.ToInt64(found.Size) <= s3MaxCopy {
		source := copySource(obj) + "?versionId=" + url.QueryEscape(aws.ToString(found.VersionId))
		err := d.copyObject(ctx, source, nil, obj, "s3:GetObjectVersion and s3:PutObject")
		if !errors.Is(err, errors.ErrUnsupported) { // SeaweedFS will not copy a version onto its own key.
			return onPrecondition(err, ErrExists)
		}
	}
	return d.restoreByUpload(ctx, obj, found.VersionId)
}

func (d *s3Driver) findVersion(ctx context.Context, obj object, version string) (found types.ObjectVersion, err error) {
	input := &s3.ListObjectVersionsInput{Bucket: &obj.bucket, Prefix: &obj.key, EncodingType: types.EncodingTypeUrl}
	for {
		reply, err := d.client.ListObjectVersions(ctx, input, d.in(obj.bucket))
		if err != nil {
			return found, d.explain(err, obj.bucket, "s3:ListBucketVersions")
		}
		for _, item := range reply.Versions {
			key, err := decodeKey(aws.ToString(item.Key), reply.EncodingType)
			if err != nil || key == obj.key && s3Entry(key, item.Size, item.ETag, item.LastModified).Version == version {
				return item, err
			}
		}
		// The key sorts first among those that start with it.
		next, err := decodeKey(aws.ToString(reply.NextKeyMarker), reply.EncodingType)
		if err != nil {
			return found, err
		}
		if !aws.ToBool(reply.IsTruncated) || next != obj.key {
			return found, ErrNotFound
		}
		input.KeyMarker, input.VersionIdMarker = &obj.key, reply.NextVersionIdMarker
	}
}

func (d *s3Driver) restoreByUpload(ctx context.Context, obj object, versionID *string) error {
	reply, err := d.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &obj.bucket, Key: &obj.key, VersionId: versionID}, d.in(obj.bucket))
	if err != nil {
		return d.explain(err, obj.bucket, "s3:GetObjectVersion")
	}
	defer closeReader(reply.Body)
	if size := aws.ToInt64(reply.ContentLength); size <= partSize {
		data, err := readBounded(reply.Body, size, partSize)
		if err != nil {
			return bodyError(err)
		}
		return d.put(ctx, obj, data, IfAbsent)
	}
	u, err := d.startUpload(ctx, obj)
	if err != nil {
		return err
	}
	buf := make([]byte, partSize)
	for left := aws.ToInt64(reply.ContentLength); left > 0 && err == nil; left -= partSize {
		part := buf[:min(left, partSize)]
		if _, err = io.ReadFull(reply.Body, part); err == nil {
			err = u.add(part)
		} else {
			err = bodyError(err)
		}
	}
	if err == nil {
		err = u.finish()
	}
	if err != nil {
		u.abort()
	}
	return err
}

func (d *s3Driver) copy(ctx context.Context, from object, version string, to object) error {
	entry, err := d.stat(ctx, from)
	switch {
	case err != nil:
		return err
	case version != "" && entry.Version != version:
		return ErrChanged
	case entry.Size > s3MaxCopy:
		return fmt.Errorf("S3 copies at most 5 GiB: %w", errors.ErrUnsupported)
	}
	if err := requireAbsent(ctx, d, to); err != nil {
		return err
	}
	err = d.copyObject(ctx, copySource(from), etagOf(entry.Version), to, "s3:GetObject and s3:PutObject")
	if errors.Is(err, errPrecondition) { // The reply does not say which condition failed.
		if err = requireAbsent(ctx, d, to); err == nil {
			return ErrChanged
		}
	}
	return err
}

func (d *s3Driver) copyObject(ctx context.Context, source string, etag *string, to object, permission string) error {
	reply, err := d.client.CopyObject(ctx, &s3.CopyObjectInput{
		Bucket: &to.bucket, Key: &to.key, CopySource: &source, CopySourceIfMatch: quoted(etag),
		ServerSideEncryption: d.encryption, SSEKMSKeyId: d.encryptionKey,
	}, d.in(to.bucket), d.ifAbsent)
	if err == nil && (reply.CopyObjectResult == nil || reply.CopyObjectResult.ETag == nil) {
		return errNoResult
	}
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok && apiErr.ErrorCode() == "InvalidRequest" {
		return classified(errors.ErrUnsupported, "the server will not make this copy: %s", oneLine(apiErr.ErrorMessage()))
	}
	return d.explain(err, to.bucket, permission)
}

// copySource escapes a name so that servers agree on it, whether they decode it
// as a path or as a query.
func copySource(obj object) string {
	return obj.bucket + "/" + strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(obj.key))
}
