package store

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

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
	source, err := d.source(ctx, obj, found.VersionId)
	if err != nil {
		return err
	}
	return onPrecondition(d.copyFrom(ctx, source, obj), ErrExists)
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
