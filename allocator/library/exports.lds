{
  global: far_*;
  local: *;
};
