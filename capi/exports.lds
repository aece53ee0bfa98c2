NPUREF_1 {
  global:
    npuref_*;
  local:
    *;
};
