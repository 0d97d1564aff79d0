package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// abortTimeout bounds the clean-up of an upload, which runs even after an interrupt.
const abortTimeout = 10 * time.Second

// errNoResult is a 200 with an empty body, which the SDK takes for success. S3 sends
// that status when it begins a copy or joins parts, and the outcome only afterwards.
var errNoResult = classified(ErrUnavailable, "the reply ended before it gave a result")

func contentMD5(data []byte) *string {
	sum := md5.Sum(data)
	return aws.String(base64.StdEncoding.EncodeToString(sum[:]))
}

// ifAbsent makes a request fail if its object exists.
func (d *s3Driver) ifAbsent(o *s3.Options) {
	header, value := "If-None-Match", "*"
	if d.oss {
		header, value = "x-oss-forbid-overwrite", "true"
	}
	o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue(header, value))
}

// findsOnOSS backs up x-oss-forbid-overwrite, which a bucket ignores once versioning has been
// turned on, even if it is now suspended. That leaves a race, so a commit also needs
// [ProbeCreate], whose writes must meet the server's own condition.
func (d *s3Driver) findsOnOSS(ctx context.Context, obj object) bool {
	if _, forbids := d.forbidding.Load(obj.bucket); !d.oss || forbids || strings.Contains(obj.key, probePrefix) || d.session.limiter.wait(ctx) != nil {
		return false
	}
	_, err := d.stat(ctx, obj) // The right to write need not be the right to read.
	return err == nil
}

// newObject describes an object of our own making.
func (d *s3Driver) newObject(obj object) *s3.CreateMultipartUploadInput {
	return &s3.CreateMultipartUploadInput{Bucket: &obj.bucket, Key: &obj.key, ServerSideEncryption: d.encryption, SSEKMSKeyId: d.encryptionKey}
}

func (d *s3Driver) put(ctx context.Context, obj object, data []byte, mode WriteMode) error {
	return d.putLike(ctx, d.newObject(obj), data, mode)
}

func (d *s3Driver) putLike(ctx context.Context, like *s3.CreateMultipartUploadInput, data []byte, mode WriteMode) error {
	options := []func(*s3.Options){d.in(*like.Bucket)}
	if mode != Overwrite {
		if d.findsOnOSS(ctx, object{*like.Bucket, *like.Key}) {
			return ErrExists
		}
		options = append(options, d.ifAbsent)
	}
	_, err := d.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: like.Bucket, Key: like.Key, Body: bytes.NewReader(data), ContentMD5: contentMD5(data),
		ServerSideEncryption: like.ServerSideEncryption, SSEKMSKeyId: like.SSEKMSKeyId, BucketKeyEnabled: like.BucketKeyEnabled,
		StorageClass: like.StorageClass, WebsiteRedirectLocation: like.WebsiteRedirectLocation,
		Metadata: like.Metadata, Tagging: like.Tagging, CacheControl: like.CacheControl,
		ContentType: like.ContentType, ContentEncoding: like.ContentEncoding,
		ContentLanguage: like.ContentLanguage, ContentDisposition: like.ContentDisposition,
	}, options...)
	if d.oss && hasS3Code(err, "FileAlreadyExists") {
		d.forbidding.Store(*like.Bucket, true)
	}
	return onPrecondition(d.explain(err, *like.Bucket, "s3:PutObject"), ErrExists)
}

// s3Upload is a multipart upload.
type s3Upload struct {
	ctx    context.Context
	driver *s3Driver
	object
	id    *string
	parts []types.CompletedPart
}

func (d *s3Driver) startUpload(ctx context.Context, obj object) (upload, error) {
	u, err := d.startUploadLike(ctx, d.newObject(obj))
	if err != nil {
		return nil, err
	}
	return u, nil
}

func (d *s3Driver) startUploadLike(ctx context.Context, like *s3.CreateMultipartUploadInput) (*s3Upload, error) {
	u := &s3Upload{ctx: ctx, driver: d, object: object{*like.Bucket, *like.Key}}
	err := u.send(ctx, func(ctx context.Context) error {
		reply, err := d.client.CreateMultipartUpload(ctx, like, d.in(u.bucket))
		if err == nil {
			u.id = reply.UploadId
		}
		return err
	})
	return u, err
}

func (u *s3Upload) send(ctx context.Context, request func(context.Context) error) error {
	return u.driver.session.send(ctx, "reach", u.key, func() error {
		return within(ctx, transferTimeout, func(ctx context.Context) error {
			return u.driver.explain(request(ctx), u.bucket, "s3:PutObject")
		})
	})
}

func (u *s3Upload) add(part []byte) error {
	number := aws.Int32(int32(len(u.parts) + 1))
	err := u.send(u.ctx, func(ctx context.Context) error {
		reply, err := u.driver.client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: &u.bucket, Key: &u.key, UploadId: u.id, PartNumber: number,
			Body: bytes.NewReader(part), ContentMD5: contentMD5(part),
		}, u.driver.in(u.bucket))
		if err == nil {
			u.parts = append(u.parts, types.CompletedPart{PartNumber: number, ETag: reply.ETag})
		}
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return errUploadGone
	}
	return err
}

func (u *s3Upload) finish() error {
	d := u.driver
	return within(u.ctx, transferTimeout, func(ctx context.Context) error {
		if d.findsOnOSS(ctx, u.object) {
			return ErrExists
		}
		reply, err := d.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &u.bucket, Key: &u.key, UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts},
		}, d.in(u.bucket), d.ifAbsent)
		if err == nil && reply.ETag == nil {
			return errNoResult
		}
		if hasS3Code(err, "ConditionalRequestConflict") { // Unlike a PUT, this cannot just be sent again.
			return errUploadVoid
		}
		if err = d.explain(err, u.bucket, "s3:PutObject"); errors.Is(err, ErrNotFound) {
			// An earlier attempt, whose reply was lost, may have completed it.
			return cmp.Or(requireAbsent(ctx, d, u.object), errUploadGone)
		}
		return onPrecondition(err, ErrExists)
	})
}

// abort drops the parts, which S3 bills but does not list. If even that fails,
// only a lifecycle rule of the bucket will remove them.
func (u *s3Upload) abort() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), abortTimeout)
	defer cancel()
	_ = u.send(ctx, func(ctx context.Context) error {
		_, err := u.driver.client.AbortMultipartUpload(ctx,
			&s3.AbortMultipartUploadInput{Bucket: &u.bucket, Key: &u.key, UploadId: u.id}, u.driver.in(u.bucket))
		return err
	})
}
