package store

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// maxListingBytes is several times a full page of the longest keys, escaped.
const maxListingBytes = 16 << 20

var listingBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// plainEntries are those of a listing that were read without the SDK.
type plainEntries struct{ objects, folders []Entry }

// takeEntries reads the entries of a listing into found, and leaves the rest of
// the reply to the SDK, whose XML decoder would take most of a run's CPU time.
func takeEntries(found *plainEntries) func(*s3.Options) {
	take := func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleDeserialize(ctx, in)
		reply, ok := out.RawResponse.(*smithyhttp.Response)
		if err != nil || !ok {
			return out, metadata, err
		}
		defer closeReader(reply.Body)
		body := listingBuffers.Get().(*bytes.Buffer)
		defer listingBuffers.Put(body)
		body.Reset()
		if _, err := body.ReadFrom(io.LimitReader(reply.Body, maxListingBytes)); err != nil {
			return out, metadata, err
		} else if body.Len() == maxListingBytes {
			return out, metadata, ErrTooLarge
		}
		var rest []byte
		*found, rest = cutPlainEntries(body.Bytes())
		reply.Body = io.NopCloser(bytes.NewReader(rest))
		return out, metadata, nil
	}
	return func(o *s3.Options) {
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
			return stack.Deserialize.Insert(middleware.DeserializeMiddlewareFunc("TakeEntries", take), "OperationDeserializer", middleware.After)
		})
	}
}

// cutPlain takes from a listing the run of elements that starts with the first one
// called name, and returns what is left. It knows only XML as S3 writes it: given any
// other, it takes nothing. read gets the text after an opening tag, and returns
// that after the closing one.
func cutPlain(document []byte, name string, read func([]byte) (Entry, []byte, bool)) (entries []Entry, left []byte) {
	open := []byte("<" + name + ">")
	start := bytes.Index(document, open)
	if start < 0 || bytes.Contains(document[:start], []byte("<!")) {
		return nil, document
	}
	rest := document[start:]
	for bytes.HasPrefix(rest, open) {
		entry, after, plain := read(rest[len(open):])
		if !plain {
			return nil, document
		} else if entries == nil {
			entries = make([]Entry, 0, min(len(rest)/(len(rest)-len(after))+1, objectPageSize))
		}
		entries, rest = append(entries, entry), after
	}
	return entries, slices.Concat(document[:start], rest)
}

// cutPlainEntries returns a listing's objects and folders, and a copy of the
// document without them.
func cutPlainEntries(document []byte) (found plainEntries, left []byte) {
	found.objects, left = cutPlain(document, "Contents", plainObject)
	found.folders, left = cutPlain(left, "CommonPrefixes", plainFolder)
	return found, bytes.Clone(left)
}

func plainFolder(data []byte) (Entry, []byte, bool) {
	name, prefix, rest, ok := cutElement(data)
	rest, closed := bytes.CutPrefix(rest, []byte("</CommonPrefixes>"))
	return Entry{Name: string(prefix), Kind: Dir}, rest, ok && closed && string(name) == "Prefix" && isPlainText(prefix)
}

func plainObject(data []byte) (Entry, []byte, bool) {
	const end = "</Contents>"
	var key, etag, size, modified []byte
	for !bytes.HasPrefix(data, []byte(end)) {
		name, text, rest, ok := cutElement(data)
		if !ok {
			return Entry{}, nil, false
		}
		switch data = rest; string(name) {
		case "Key":
			key = text
		case "ETag":
			etag = text
		case "Size":
			size = text
		case "LastModified":
			modified = text
		case "StorageClass", "ChecksumAlgorithm", "ChecksumType", "Type", "Owner":
		default:
			return Entry{}, nil, false
		}
	}
	for _, quote := range []string{"&quot;", "&#34;"} {
		etag = bytes.TrimSuffix(bytes.TrimPrefix(etag, []byte(quote)), []byte(quote))
	}
	length, sizeErr := strconv.ParseInt(string(size), 10, 64)
	var at time.Time
	if sizeErr != nil || at.UnmarshalText(modified) != nil || !isPlainText(key) || !isPlainText(etag) {
		return Entry{}, nil, false
	}
	return Entry{Name: string(key), Detailed: true, Size: length, Modified: at, Version: s3Version(etag, at)}, data[len(end):], true
}

// cutElement takes <name>text</name> from the start of data. Only an owner has
// elements within it.
func cutElement(data []byte) (name, text, rest []byte, ok bool) {
	nameEnd := bytes.IndexByte(data, '>')
	if nameEnd < 0 || data[0] != '<' {
		return nil, nil, nil, false
	}
	if name, rest = data[1:nameEnd], data[nameEnd+1:]; string(name) == "Owner" {
		text, rest, ok = bytes.Cut(rest, []byte("</Owner>"))
		return name, text, rest, ok && !bytes.ContainsAny(text, "!?") && !bytes.Contains(text, []byte("Contents"))
	}
	textEnd := bytes.IndexByte(rest, '<')
	end := textEnd + len("</>") + len(name)
	if textEnd < 0 || end > len(rest) || rest[textEnd+1] != '/' || !bytes.Equal(rest[textEnd+2:end-1], name) || rest[end-1] != '>' {
		return nil, nil, nil, false
	}
	return name, rest[:textEnd], rest[end:], true
}

// isPlainText is true of text that means the same to every XML parser.
func isPlainText(text []byte) bool {
	for _, c := range text {
		if c < ' ' || c > '~' || c == '&' {
			return false
		}
	}
	return len(text) > 0
}
