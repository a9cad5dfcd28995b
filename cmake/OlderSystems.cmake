# Links OlderSystems.cpp into every target that follows.

add_library(OlderSystems OBJECT ${CMAKE_CURRENT_LIST_DIR}/OlderSystems.cpp)
target_link_options(OlderSystems INTERFACE
  LINKER:--wrap=arc4random,--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)
link_libraries(OlderSystems)
