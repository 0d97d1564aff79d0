package store

import (
	"encoding/xml"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	listingHead = `<?xml version="1.0" encoding="UTF-8"?><ListBucketResult><Name>lake</Name><IsTruncated>false</IsTruncated>`
	listingTail = `<CommonPrefixes><Prefix>t/</Prefix></CommonPrefixes></ListBucketResult>`
	folder      = `<CommonPrefixes><Prefix>t/p%3Da/</Prefix></CommonPrefixes>`
	listed      = `<Contents><Key>t/p%3Da/data-0.parquet</Key><LastModified>2024-01-31T08:00:00.120Z</LastModified>` +
		`<ETag>&quot;9a03-2&quot;</ETag><ChecksumAlgorithm>CRC32</ChecksumAlgorithm><Size>42</Size>` +
		`<Owner><ID>7</ID></Owner><StorageClass>STANDARD</StorageClass></Contents>`
)

// listings maps the objects of a reply to how many are read without the SDK.
var listings = map[string]int{
	listed:                 1,
	listed + listed:        2,
	listed + "\n" + listed: 1,
	strings.ReplaceAll(listed, "&quot;", "&#34;"):                    1,
	strings.ReplaceAll(listed, "&quot;", `"`):                        1,
	"<!--" + listed + "-->":                                          0,
	listed + strings.Replace(listed, "%3D", "&amp;", 1):              0,
	strings.Replace(listed, "%3D", "\r\n", 1):                        0,
	strings.Replace(listed, "%3D", "<![CDATA[=]]>", 1):               0,
	strings.Replace(listed, "<Size>42</Size>", "", 1):                0,
	strings.Replace(listed, "<Size>", "<Future>1</Future><Size>", 1): 0,
	strings.Replace(listed, ".120Z", "", 1):                          0,
	strings.TrimSuffix(listed, "</Contents>"):                        0,
	"": 0,
}

// folderListings is the same for folders. The tail of a reply holds one more.
var folderListings = map[string]int{
	folder + folder:         3,
	listed + folder:         2,
	folder + listed:         2,
	folder + "\n":           1,
	"<!--" + folder + "-->": 0,
	strings.Replace(folder, "%3D", "&amp;", 1):                             0,
	strings.Replace(folder, "</Prefix>", "</Prefix><Future>1</Future>", 1): 0,
}

func TestOnlyPlainEntriesAreReadWithoutTheSDK(t *testing.T) {
	for objects, want := range listings {
		if got, _ := cutPlainEntries([]byte(listingHead + objects + listingTail)); len(got.objects) != want {
			t.Errorf("took %d objects, want %d, from %s", len(got.objects), want, objects)
		}
	}
	for folders, want := range folderListings {
		if got, _ := cutPlainEntries([]byte(listingHead + folders + listingTail)); len(got.folders) != want {
			t.Errorf("took %d folders, want %d, from %s", len(got.folders), want, folders)
		}
	}
}

func FuzzS3ListingAgreesWithAnXMLParser(f *testing.F) {
	for objects := range listings {
		f.Add(objects)
	}
	for folders := range folderListings {
		f.Add(folders)
	}
	f.Fuzz(func(t *testing.T, objects string) {
		// Text before the first object would be the server's own framing.
		if !strings.HasPrefix(objects, "<Contents>") && !strings.HasPrefix(objects, "<!--") {
			objects = listed + objects
		}
		document := []byte(listingHead + objects + listingTail)
		taken, rest := cutPlainEntries(document)
		want, err := parseListing(document)
		if err != nil {
			return
		}
		left, err := parseListing(rest)
		got := plainEntries{slices.Concat(taken.objects, left.objects), slices.Concat(taken.folders, left.folders)}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v (%v), want %v", got, err, want)
		}
	})
}

func parseListing(document []byte) (entries plainEntries, err error) {
	var listing struct {
		Contents []struct {
			Key, ETag    string
			Size         int64
			LastModified time.Time
		}
		CommonPrefixes []struct{ Prefix string }
	}
	err = xml.Unmarshal(document, &listing)
	for _, object := range listing.Contents {
		entries.objects = append(entries.objects, s3Entry(object.Key, &object.Size, &object.ETag, &object.LastModified))
	}
	for _, folder := range listing.CommonPrefixes {
		entries.folders = append(entries.folders, Entry{Name: folder.Prefix, Kind: Dir})
	}
	return entries, err
}
