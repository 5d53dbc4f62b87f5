#!/bin/sh
tr -s ' ' '\n' | sort | uniq -c | sort -rn
