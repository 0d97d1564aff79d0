package fakes3

import (
	"cmp"
	"encoding/xml"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/johannesboyne/gofakes3"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
)

// request is a path-style call of the S3 API.
type request struct {
	storetest.Request
	query       url.Values
	bucket, key string
}

// version is an object, in the shape in which listings show it.
type version struct {
	Key          string
	VersionID    string `xml:"VersionId,omitempty"`
	ETag         string
	Size         int64
	LastModified time.Time
	data         []byte
	attributes   Attributes
}

var preconditionFailed = storetest.Fault{Status: http.StatusPreconditionFailed}

func parse(r *http.Request) request {
	req := request{Request: storetest.Request{HTTP: r}, query: r.URL.Query()}
	req.bucket, req.key, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch {
	case req.query.Has("delete"):
		req.Kind = storetest.BatchRequest
	case req.query.Has("versioning"):
		req.Kind = storetest.BucketRequest
	case req.key == "":
		req.Kind, req.key = storetest.ListRequest, req.query.Get("prefix")
	case r.Method == http.MethodHead:
		req.Kind = storetest.StatRequest
	case r.Method == http.MethodGet:
		req.Kind = storetest.ReadRequest
	case r.Method == http.MethodDelete && req.query.Has("uploadId"):
		req.Kind = storetest.AbortRequest
	case r.Method == http.MethodDelete:
		req.Kind = storetest.DeleteRequest
	case r.Header.Get("X-Amz-Copy-Source") != "":
		req.Kind = storetest.CopyRequest
	default:
		req.Kind = storetest.WriteRequest
	}
	req.Path = store.Join("s3://"+req.bucket, req.key)
	return req
}

func (s *Server) handle(w *httptest.ResponseRecorder, req request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stamp.Time = s.Now()
	switch {
	case req.bucket != bucket:
		refuse(w, storetest.Fault{Status: http.StatusNotFound, Code: "NoSuchBucket"})
	case req.Kind == storetest.BucketRequest:
		s.describeBucket(w)
	case req.Kind == storetest.ListRequest && req.query.Has("versions"):
		s.listVersions(w, req)
	case req.Kind == storetest.ListRequest:
		s.list(w, req)
	case req.Kind == storetest.DeleteRequest:
		if fault := s.delete(req.key, req.HTTP.Header.Get("If-Match"), req.query.Get("versionId")); fault != nil {
			refuse(w, *fault)
		}
	case req.Kind == storetest.CopyRequest:
		s.copy(w, req)
	case req.Kind == storetest.WriteRequest, req.Kind == storetest.AbortRequest:
		s.write(w, req)
	default:
		s.read(w, req)
	}
}

func (s *Server) describeBucket(w http.ResponseWriter) {
	var body struct {
		XMLName xml.Name `xml:"VersioningConfiguration"`
		Status  string   `xml:",omitempty"`
	}
	if s.versioning {
		body.Status = "Enabled"
	}
	reply(w, http.StatusOK, body)
}

// live returns the current version of a key, or nil.
func (s *Server) live(key string) *version {
	obj, err := s.backend.GetObject(bucket, key, nil)
	if err != nil {
		return nil
	}
	data, _ := io.ReadAll(obj.Contents) // It is in memory.
	modified, _ := http.ParseTime(obj.Metadata["Last-Modified"])
	return &version{Key: key, ETag: gofakes3.FormatETag(obj.Hash), Size: obj.Size, LastModified: modified, data: data, attributes: s.attributes[key]}
}

func (s *Server) retire(old *version) {
	if old != nil && s.versioning {
		old.VersionID = "v+" + strconv.Itoa(len(s.retired))
		s.retired = append(s.retired, *old)
	}
}

func (s *Server) forbidsOverwrite(req request) bool {
	header := req.HTTP.Header
	return !s.careless && (header.Get("If-None-Match") == "*" || header.Get("X-Oss-Forbid-Overwrite") == "true" && !s.versioning)
}

func (s *Server) write(w *httptest.ResponseRecorder, req request) {
	old := s.live(req.key)
	if old != nil && s.forbidsOverwrite(req) {
		fault := preconditionFailed
		if s.oss {
			fault = storetest.Fault{Status: http.StatusConflict, Code: "FileAlreadyExists"}
		}
		refuse(w, fault)
		return
	}
	req.HTTP.Header.Del("If-None-Match")
	s.emulator.ServeHTTP(w, req.HTTP)
	switch {
	case w.Code >= http.StatusMultipleChoices, req.query.Has("partNumber"):
	case req.query.Has("uploads"):
		var started struct {
			ID string `xml:"UploadId"`
		}
		if err := xml.Unmarshal(w.Body.Bytes(), &started); err != nil {
			s.t.Error(err)
		}
		s.uploads[started.ID] = attributesOf(req)
	default:
		attributes, inParts := s.uploads[req.query.Get("uploadId")]
		if delete(s.uploads, req.query.Get("uploadId")); !inParts {
			attributes = attributesOf(req)
		}
		if req.Kind == storetest.WriteRequest {
			s.retire(old)
			s.create(req.key, s.live(req.key).data, attributes) // Or HEAD and listings could disagree on its time.
		}
	}
}

func (s *Server) delete(key, etag, versionID string) *storetest.Fault {
	old, conditional := s.live(key), etag != "" && !s.careless
	switch {
	case versionID != "":
		s.t.Errorf("the delete of %q names a version, which on S3 is for good", key)
		return &storetest.Fault{Status: http.StatusBadRequest}
	case conditional && old == nil && !s.versioning:
		return &storetest.Fault{Status: http.StatusNotFound}
	case conditional && (old == nil || strings.Trim(old.ETag, `"`) != strings.Trim(etag, `"`) || s.quotes && old.ETag != etag):
		return &preconditionFailed
	}
	s.retire(old)
	delete(s.attributes, key)
	if _, err := s.backend.DeleteObject(bucket, key); err != nil {
		s.t.Error(err)
	}
	return nil
}

type keyResult struct {
	Key     string `xml:",omitempty"`
	Code    string `xml:",omitempty"`
	Message string `xml:",omitempty"`
}

// deleteBatch asks the hook about each key, and reports faults inside a 200 reply.
func (s *Server) deleteBatch(w http.ResponseWriter, req request, body []byte) {
	var batch struct {
		Object []struct {
			Key, ETag string
			VersionID string `xml:"VersionId"`
		}
	}
	if err := xml.Unmarshal(body, &batch); err != nil || len(batch.Object) > maxPage || req.HTTP.Header.Get("Content-MD5") == "" {
		refuse(w, storetest.Fault{Status: http.StatusBadRequest, Code: "InvalidRequest"})
		return
	}
	for _, obj := range batch.Object {
		if strings.Contains(obj.ETag, `"`) {
			refuse(w, storetest.Fault{Status: http.StatusBadRequest, Code: "MalformedXML"})
			return
		}
	}
	var result struct {
		XMLName        xml.Name `xml:"DeleteResult"`
		Deleted, Error []keyResult
	}
	for _, obj := range batch.Object {
		fault := s.Admit(storetest.Request{Kind: storetest.DeleteRequest, Path: store.Join(root, obj.Key), HTTP: req.HTTP})
		if fault == nil || fault.TakesEffect {
			s.mu.Lock()
			fault = cmp.Or(fault, s.delete(obj.Key, obj.ETag, obj.VersionID))
			s.mu.Unlock()
		}
		switch {
		case fault == nil:
			result.Deleted = append(result.Deleted, keyResult{Key: obj.Key})
		case fault.Status == 0:
			panic(http.ErrAbortHandler)
		default:
			result.Error = append(result.Error, describe(obj.Key, *fault))
		}
	}
	reply(w, http.StatusOK, result)
}

var defaultCodes = map[int]string{
	http.StatusForbidden:          "AccessDenied",
	http.StatusNotFound:           "NoSuchKey",
	http.StatusPreconditionFailed: "PreconditionFailed",
	http.StatusTooManyRequests:    "SlowDown",
	http.StatusServiceUnavailable: "SlowDown",
	http.StatusBadRequest:         "InvalidRequest",
	http.StatusNotImplemented:     "NotImplemented",
}

func describe(key string, fault storetest.Fault) keyResult {
	return keyResult{key, cmp.Or(fault.Code, defaultCodes[fault.Status], "InternalError"), cmp.Or(fault.Message, http.StatusText(fault.Status))}
}

func refuse(w http.ResponseWriter, fault storetest.Fault) {
	reply(w, fault.Status, struct {
		XMLName xml.Name `xml:"Error"`
		keyResult
	}{keyResult: describe("", fault)})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	_ = xml.NewEncoder(w).Encode(body) // The client may have gone.
}
