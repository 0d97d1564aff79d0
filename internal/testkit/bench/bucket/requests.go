package bucket

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	etag    = `"d41d8cd98f00b204e9800998ecf8427e"`
	maxPage = 1000
)

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	defer s.workers.admit(r)()
	time.Sleep(s.delay)
	key := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/"+name), "/")
	if inTemp(r, key) {
		s.temp.serve(w, r, key)
	} else {
		s.serve(w, r, key)
	}
}

func (s *objects) serve(w http.ResponseWriter, r *http.Request, key string) {
	query := r.URL.Query()
	switch i, found := s.find(key); {
	case r.Method == http.MethodGet && query.Has("list-type"):
		s.list(w, query)
	case r.Method == http.MethodPost && query.Has("delete"):
		s.deleteBatch(w, r)
	case r.Method == http.MethodGet && query.Has("versioning"):
		_, _ = fmt.Fprint(w, "<VersioningConfiguration/>")
	case r.Method == http.MethodHead && key == "":
	case r.Method == http.MethodDelete:
		if found {
			s.deleted.add(i)
		}
		w.WriteHeader(http.StatusNoContent)
	case key == "" || r.Method != http.MethodGet && r.Method != http.MethodHead:
		http.Error(w, "<Error><Code>NotImplemented</Code></Error>", http.StatusNotImplemented)
	case !found:
		http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
	default:
		// Hadoop checks the content against an ETag that looks like an MD5 sum.
		content := s.content(key)
		if w.Header().Set("ETag", etag); len(content) > 0 {
			w.Header().Set("ETag", `"content-1"`)
		}
		http.ServeContent(w, r, "", s.modified, bytes.NewReader(content))
	}
}

var pages = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// list writes its XML by hand, since it shares the machine with what is measured.
// Each entry has the fields that S3's has, and generated keys need no escaping.
func (s *objects) list(w http.ResponseWriter, query url.Values) {
	prefix, after := query.Get("prefix"), query.Get("start-after")
	limit, _ := strconv.Atoi(query.Get("max-keys"))
	limit = min(cmp.Or(limit, maxPage), maxPage)
	i, _ := s.keys.search(max(prefix, after+"\x00", query.Get("continuation-token")))
	var key []byte // at i, once more has been called
	more := func() bool {
		if i == s.keys.len() {
			return false
		}
		key = s.keys.append(key[:0], i)
		return len(key) >= len(prefix) && string(key[:len(prefix)]) == prefix
	}
	delimited := query.Get("delimiter") == "/"
	details := "</Key><LastModified>" + s.modified.Format("2006-01-02T15:04:05.000Z") + "</LastModified><ETag>&quot;" + strings.Trim(etag, `"`) + "&quot;</ETag><Size>"

	page := pages.Get().(*bytes.Buffer)
	defer pages.Put(page)
	page.Reset()
	page.WriteString(xml.Header + `<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><Name>` + name + "</Name><Prefix>" + prefix + "</Prefix>")
	count := 0
	for count < limit && more() {
		switch slash := bytes.IndexByte(key[len(prefix):], '/'); {
		case s.deleted.has(i):
			i++
			continue
		case slash >= 0 && delimited:
			folder := string(key[:len(prefix)+slash])
			page.WriteString("<CommonPrefixes><Prefix>" + folder + "/</Prefix></CommonPrefixes>")
			i, _ = s.keys.search(folder + "0") // the byte after the slash
		default:
			entry := append(append(append(page.AvailableBuffer(), "<Contents><Key>"...), key...), details...)
			page.Write(append(strconv.AppendInt(entry, int64(s.size(i, key)), 10), "</Size><StorageClass>STANDARD</StorageClass></Contents>"...))
			i++
		}
		count++
	}
	if more() {
		page.WriteString("<NextContinuationToken>" + string(key) + "</NextContinuationToken>")
	}
	fmt.Fprintf(page, "<KeyCount>%d</KeyCount><IsTruncated>%t</IsTruncated></ListBucketResult>", count, more())
	w.Header().Set("Content-Length", strconv.Itoa(page.Len()))
	_, _ = page.WriteTo(w) // The client may have gone.
}

func (s *objects) deleteBatch(w http.ResponseWriter, r *http.Request) {
	var batch struct{ Object []struct{ Key, ETag string } }
	if err := xml.NewDecoder(r.Body).Decode(&batch); err != nil {
		http.Error(w, "<Error><Code>MalformedXML</Code></Error>", http.StatusBadRequest)
		return
	}
	reply := bytes.NewBufferString("<DeleteResult>")
	for _, object := range batch.Object {
		if object.ETag != "" && strings.Trim(object.ETag, `"`) != strings.Trim(etag, `"`) {
			reply.WriteString("<Error><Key>" + object.Key + "</Key><Code>PreconditionFailed</Code></Error>")
			continue
		}
		if i, found := s.find(object.Key); found {
			s.deleted.add(i)
		}
		reply.WriteString("<Deleted><Key>" + object.Key + "</Key></Deleted>")
	}
	reply.WriteString("</DeleteResult>")
	_, _ = reply.WriteTo(w) // The client may have gone.
}
