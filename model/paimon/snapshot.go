package paimon

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"
)

// SnapshotVersion is the newest snapshot format, current since Paimon 0.4.
const SnapshotVersion = 3

// BatchCommitIdentifier is the CommitIdentifier of every batch commit.
const BatchCommitIdentifier int64 = math.MaxInt64

// DredgeUserPrefix starts the CommitUser of dredge's own commits.
const DredgeUserPrefix = "dredge-"

// CommitKind says what a commit did. Java rejects values other than these.
type CommitKind string

// The kinds of commit.
const (
	CommitAppend    CommitKind = "APPEND"
	CommitCompact   CommitKind = "COMPACT"
	CommitOverwrite CommitKind = "OVERWRITE"
	CommitAnalyze   CommitKind = "ANALYZE"
)

// Snapshot is one version of a table. Tags and long-lived changelogs are copies
// of a snapshot, and use the same type.
type Snapshot struct {
	// Version is 1 if the file has none.
	Version  int    `json:"version"`
	UUID     string `json:"uuid,omitempty"`
	ID       int64  `json:"id"`
	SchemaID int64  `json:"schemaId"`

	// The lists and the index manifest are in the table's manifest folder.
	// A size of 0 was not recorded.
	BaseManifestList          string `json:"baseManifestList"`
	BaseManifestListSize      int64  `json:"baseManifestListSize,omitempty"`
	DeltaManifestList         string `json:"deltaManifestList"`
	DeltaManifestListSize     int64  `json:"deltaManifestListSize,omitempty"`
	ChangelogManifestList     string `json:"changelogManifestList,omitempty"`
	ChangelogManifestListSize int64  `json:"changelogManifestListSize,omitempty"`
	IndexManifest             string `json:"indexManifest,omitempty"`

	CommitUser       string     `json:"commitUser"`
	WriterVersion    string     `json:"writerVersion,omitempty"`
	CommitIdentifier int64      `json:"commitIdentifier"`
	CommitKind       CommitKind `json:"commitKind"`
	TimeMillis       int64      `json:"timeMillis"`
	// LogOffsets maps a bucket to its offset in a log system, up to Paimon 1.3.
	LogOffsets map[int32]int64 `json:"logOffsets,omitzero"`

	TotalRecordCount     *int64 `json:"totalRecordCount,omitempty"`
	DeltaRecordCount     *int64 `json:"deltaRecordCount,omitempty"`
	ChangelogRecordCount *int64 `json:"changelogRecordCount,omitempty"`
	Watermark            *int64 `json:"watermark,omitempty"`
	// Statistics names a file in the table's statistics folder.
	Statistics string            `json:"statistics,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	NextRowID  *int64            `json:"nextRowId,omitempty"`
	Operation  string            `json:"operation,omitempty"`

	// TagCreateTime and TagTimeRetained occur only in tags, and are kept as
	// written: Java uses an array (year to nanosecond, no zone) and seconds.
	TagCreateTime   json.RawMessage `json:"tagCreateTime,omitempty"`
	TagTimeRetained json.RawMessage `json:"tagTimeRetained,omitempty"`

	// Unknown and Raw are set by ParseSnapshot, and are not marshalled. Raw is
	// what identifies a snapshot, since ids and tag names get reused.
	Unknown []UnknownField `json:"-"`
	Raw     []byte         `json:"-"`
}

// ParseSnapshot parses a snapshot, tag or changelog file. The result keeps data
// as its Raw.
func ParseSnapshot(data []byte) (*Snapshot, error) {
	o := parseDocument(data)
	s := &Snapshot{Version: o.version(SnapshotVersion), Raw: data}
	o.required("id", &s.ID)
	o.required("schemaId", &s.SchemaID)
	o.requiredFileName("baseManifestList", &s.BaseManifestList)
	o.requiredFileName("deltaManifestList", &s.DeltaManifestList)
	o.fileName("changelogManifestList", &s.ChangelogManifestList)
	o.fileName("indexManifest", &s.IndexManifest)
	o.fileName("statistics", &s.Statistics)
	o.required("commitKind", &s.CommitKind)
	o.required("timeMillis", &s.TimeMillis)
	o.optional("uuid", &s.UUID)
	o.optional("baseManifestListSize", &s.BaseManifestListSize)
	o.optional("deltaManifestListSize", &s.DeltaManifestListSize)
	o.optional("changelogManifestListSize", &s.ChangelogManifestListSize)
	o.optional("commitUser", &s.CommitUser)
	o.optional("writerVersion", &s.WriterVersion)
	o.optional("commitIdentifier", (*quotableInt)(&s.CommitIdentifier))
	o.optional("logOffsets", &s.LogOffsets)
	o.optional("totalRecordCount", &s.TotalRecordCount)
	o.optional("deltaRecordCount", &s.DeltaRecordCount)
	o.optional("changelogRecordCount", &s.ChangelogRecordCount)
	o.optional("watermark", &s.Watermark)
	o.optional("properties", &s.Properties)
	o.optional("nextRowId", &s.NextRowID)
	o.optional("operation", &s.Operation)
	o.optional("tagCreateTime", &s.TagCreateTime)
	o.optional("tagTimeRetained", &s.TagTimeRetained)
	s.Unknown = o.unknown(nil, "")
	if o.err != nil {
		return nil, fmt.Errorf("parse snapshot: %w", o.err)
	}
	return s, nil
}

// quotableInt is an integer that Paimon 0.2 wrote as a string.
type quotableInt int64

func (n *quotableInt) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(bytes.Trim(data, `"`), (*int64)(n))
}

// Marshal returns the snapshot as a file that Java Paimon reads. It fails on
// a snapshot that ParseSnapshot would reject.
func (s *Snapshot) Marshal() ([]byte, error) {
	return marshalDocument(s, "snapshot", s.ID, ParseSnapshot)
}

// marshalDocument returns only what parse accepts.
func marshalDocument[T any](v T, kind string, id int64, parse func([]byte) (T, error)) ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(v)
	data := bytes.TrimSpace(buf.Bytes())
	if err == nil {
		_, err = parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("marshal %s %d: %w", kind, id, err)
	}
	return data, nil
}

// Time is when the snapshot was committed, by the writer's clock.
func (s *Snapshot) Time() time.Time { return time.UnixMilli(s.TimeMillis) }

// ByDredge reports whether dredge made the commit.
func (s *Snapshot) ByDredge() bool {
	return strings.HasPrefix(s.CommitUser, DredgeUserPrefix) && s.CommitIdentifier == BatchCommitIdentifier
}

// flussTieringUser commits under the batch identifier, but keeps running.
const flussTieringUser = "__fluss_lake_tiering"

// ByStream reports whether a streaming job made the commit: one that commits at
// checkpoints, or Fluss's tiering. A stream of dredge's own is not among them.
func (s *Snapshot) ByStream() bool {
	return s.CommitIdentifier != BatchCommitIdentifier || s.CommitUser == flussTieringUser
}

// ReassignPlan returns the name of one more file that the snapshot needs, or "".
// Since 2.1, a commit that reassigns row ids keeps its plan in the manifest folder,
// as snapshot-<id>-<uuid>.reassign-plan, and names it only in its Properties.
func (s *Snapshot) ReassignPlan() string { return s.Properties["row-id-reassign.plan"] }

// maxNameBytes is more than any store allows in a file's name.
const maxNameBytes = 1024

// Shrink drops what can be large and names no file: Raw, LogOffsets, and all but
// the end of each long property. It is for a caller that holds many snapshots, and
// the result must not be written.
func (s *Snapshot) Shrink() {
	s.Raw, s.LogOffsets = nil, nil
	for key, value := range s.Properties {
		if len(value) > maxNameBytes {
			s.Properties[key] = strings.Clone(value[len(value)-maxNameBytes:])
		}
	}
}

// ListRef names a manifest list. Size is 0 if it was not recorded.
type ListRef struct {
	Name string
	Size int64
}

// DataLists returns the base and the delta list, in the order in which they merge.
func (s *Snapshot) DataLists() []ListRef {
	return []ListRef{{s.BaseManifestList, s.BaseManifestListSize}, {s.DeltaManifestList, s.DeltaManifestListSize}}
}

// Lists returns DataLists, then the changelog list if there is one.
func (s *Snapshot) Lists() []ListRef {
	if s.ChangelogManifestList == "" {
		return s.DataLists()
	}
	return append(s.DataLists(), ListRef{s.ChangelogManifestList, s.ChangelogManifestListSize})
}
