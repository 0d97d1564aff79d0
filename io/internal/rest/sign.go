package rest

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const jsonType = "application/json"

// Request is what a signature covers.
type Request struct {
	Method string
	// Path starts at /v1, and its names are encoded by [Escape].
	Path  string
	Query map[string]string
	Body  []byte
	Time  time.Time
	// Nonce must differ for each request that is sent.
	Nonce string
}

// Keys are an identity in Alibaba Cloud, in the form of a token file.
type Keys struct {
	ID            string `json:"AccessKeyId"`
	Secret        string `json:"AccessKeySecret"`
	SecurityToken string `json:"SecurityToken"`
	// Expiration is zero for keys that do not expire.
	Expiration time.Time `json:"Expiration"`
}

// Signer returns the headers that authenticate a request, with names in lower case.
type Signer func(Request, Keys) map[string]string

// javaEscapes are where Java's URLEncoder and Go's differ. A server signs what Java would send.
var javaEscapes = strings.NewReplacer("~", "%7E", "%2A", "*")

// Escape encodes a name for a path or a query, in both of which Paimon writes a space as "+".
func Escape(name string) string { return javaEscapes.Replace(url.QueryEscape(name)) }

// queryText sorts the parameters, and gives one that is empty no "=".
func queryText(query map[string]string, encode func(string) string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(query)) {
		if query[key] == "" {
			pairs = append(pairs, key)
		} else {
			pairs = append(pairs, key+"="+encode(query[key]))
		}
	}
	return strings.Join(pairs, "&")
}

// headerLines returns "name:value\n" for each header with a prefix, in order.
func headerLines(headers map[string]string, prefix string) string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if strings.HasPrefix(name, prefix) {
			fmt.Fprintf(&lines, "%s:%s\n", name, strings.TrimSpace(headers[name]))
		}
	}
	return lines.String()
}

// addOptional adds the headers that both schemes send only with a body, or with temporary keys.
func addOptional(headers map[string]string, body []byte, tokenHeader, token string) {
	if len(body) > 0 {
		sum := md5.Sum(body)
		headers["content-type"], headers["content-md5"] = jsonType, base64.StdEncoding.EncodeToString(sum[:])
	}
	if token != "" {
		headers[tokenHeader] = token
	}
}

func mac(algorithm func() hash.Hash, key []byte, text string) []byte {
	h := hmac.New(algorithm, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

// SignIn returns DLF's default signer for a region.
func SignIn(region string) Signer {
	const scheme, payload = "DLF4-HMAC-SHA256", "UNSIGNED-PAYLOAD"
	return func(r Request, keys Keys) map[string]string {
		stamp := r.Time.UTC().Format("20060102T150405Z")
		headers := map[string]string{"x-dlf-date": stamp, "x-dlf-version": "v1", "x-dlf-content-sha256": payload}
		addOptional(headers, r.Body, "x-dlf-security-token", keys.SecurityToken)
		digest := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s\n%s%s", r.Method, r.Path, queryText(r.Query, Escape), headerLines(headers, ""), payload))

		parts := []string{stamp[:len("20060102")], region, "DlfNext", "aliyun_v4_request"}
		key, scope := []byte("aliyun_v4"+keys.Secret), strings.Join(parts, "/")
		for _, part := range parts {
			key = mac(sha256.New, key, part)
		}
		signature := mac(sha256.New, key, fmt.Sprintf("%s\n%s\n%s\n%x", scheme, stamp, scope, digest))
		headers["authorization"] = fmt.Sprintf("%s Credential=%s/%s,Signature=%s", scheme, keys.ID, scope, hex.EncodeToString(signature))
		return headers
	}
}

// SignOpenAPI is the signer for DLF's public endpoints. It covers names as they are, not as they are sent.
func SignOpenAPI(r Request, keys Keys) map[string]string {
	headers := map[string]string{
		"accept": jsonType, "date": r.Time.UTC().Format(http.TimeFormat), "x-acs-version": "2026-01-18",
		"x-acs-signature-method": "HMAC-SHA1", "x-acs-signature-version": "1.0", "x-acs-signature-nonce": r.Nonce,
	}
	addOptional(headers, r.Body, "x-acs-security-token", keys.SecurityToken)
	resource, _ := url.QueryUnescape(r.Path) // Escape made it.
	if len(r.Query) > 0 {
		resource += "?" + queryText(r.Query, func(value string) string { return value })
	}
	text := strings.Join([]string{r.Method, headers["accept"], headers["content-md5"], headers["content-type"], headers["date"], headerLines(headers, "x-acs-") + resource}, "\n")
	headers["authorization"] = "acs " + keys.ID + ":" + base64.StdEncoding.EncodeToString(mac(sha1.New, []byte(keys.Secret), text))
	return headers
}
