// Command pack turns each folder of a directory into a release archive, and writes SHA256SUMS beside them.
// It stands in for tar, whose flags for a reproducible archive differ between GNU and BSD.
//
//	pack DIRECTORY [FILE OR FOLDER FOR EVERY ARCHIVE]...
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// modified is every file's time. GNU tar warns of the epoch itself.
var modified = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: pack DIRECTORY [FILE OR FOLDER FOR EVERY ARCHIVE]...")
	}
	if err := packAll(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal("pack: ", err)
	}
}

func packAll(directory string, extras []string) error {
	folders, err := os.ReadDir(directory)
	if err != nil {
		return err
	}
	var sums []byte
	for _, entry := range folders {
		folder := filepath.Join(directory, entry.Name())
		archive, err := pack(folder, extras)
		if err != nil {
			return fmt.Errorf("archive %s: %w", folder, err)
		}
		if err := errors.Join(os.WriteFile(folder+".tar.gz", archive, 0o644), os.RemoveAll(folder)); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s.tar.gz\n", sha256.Sum256(archive), entry.Name())
	}
	return os.WriteFile(filepath.Join(directory, "SHA256SUMS"), sums, 0o644)
}

// pack takes only names and contents from the disk: no owner, mode or time.
func pack(folder string, extras []string) ([]byte, error) {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	writer := tar.NewWriter(compressed)
	add := func(source, name string, mode int64) error {
		data, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		header := &tar.Header{Name: path.Join(filepath.Base(folder), name), Mode: mode, Size: int64(len(data)), ModTime: modified}
		if err := writer.WriteHeader(header); err != nil {
			return err
		}
		_, err = writer.Write(data)
		return err
	}

	if err := add(filepath.Join(folder, "s3-loader"), "s3-loader", 0o755); err != nil {
		return nil, err
	}
	for _, extra := range extras {
		err := filepath.WalkDir(extra, func(name string, entry fs.DirEntry, err error) error {
			// Editors and the Finder leave hidden files about.
			if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
				return err
			}
			return add(name, name, 0o644)
		})
		if err != nil {
			return nil, err
		}
	}
	err := errors.Join(writer.Close(), compressed.Close())
	return archive.Bytes(), err
}
